"""The commands. Each imports what it needs when it runs, so that ``--help`` is quick."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from .. import __version__, warm_up
from .._cluster.linkage import METHODS
from .._decomposition.n_components import Request
from .._distance.metrics import METRICS
from .._factor.factor import Method as Extraction
from .._files import replacing
from .._messages import Language, say, speaking
from . import options, settings
from .messages import one_line
from .reading.settings import Reading

if TYPE_CHECKING:
    from .dataset import Dataset

#: The metrics of counts, of presence and of given distances, in which zero has a meaning that centring loses.
UNSCALED = (
    *("braycurtis", "canberra", "jensenshannon", "precomputed"),
    *("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"),
)
_RANKING = ("score", "larger_is_better", "smaller_is_better", "best", "weights", "bootstrap")


@contextlib.contextmanager
def _table(file: Path, reading: dict[str, Any]) -> Iterator["Dataset"]:
    """The file's contents. What was noted of them is told if all goes well."""
    from .reading.reader import read

    _only_with(reading["missing"] in (None, "drop", "auto"), "without --missing", "drop_missing")
    yield (data := read(file, Reading(**reading)))
    for note in dict.fromkeys(data.notes):
        click.echo(f"Note: {one_line(note)}", err=True)


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def _analyse(
    asked: Callable[["Dataset"], settings.Analysis],
    file: Path,
    output: Path | None,
    as_json: bool,
    lang: Language,
    **reading: Any,
) -> None:
    from . import output as out
    from .report.analyses import analyse
    from .restating import analysing

    with speaking(lang):
        if output is not None:
            out.check_destination(output, file, out.WRITERS)
        with _table(file, reading) as data:
            with analysing(data):
                section = analyse(data, asked(data))
            if output is not None:
                _write(output, out.WRITERS[output.suffix.lower()](section, data))
        click.echo(out.as_json(section, data) if as_json else out.as_text(section), nl=not as_json)


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE


def _only_with(condition: bool, setting: str, *names: str) -> None:
    """Refuse options that would have no effect."""
    if not condition and (name := next(filter(_is_given, names), None)):
        raise click.UsageError(f"--{name.replace('_', '-')} applies only {setting}. Leave it out.")


def _row_clusters(
    common: dict[str, Any], metric: str | None, scale: settings.Scale | None = None, **others: Any
) -> settings.RowClusters:
    """The settings that go with a metric. Those for the reader are put in `common`."""
    from .reading.formats import holds_arrays

    if (metric in UNSCALED and scale == "zscore") or (metric == "precomputed" and scale == "minmax"):
        raise click.UsageError(f"--metric {metric} has no meaning after --scale {scale}. Leave --scale out.")
    _only_with(metric != "gower", "without --metric gower, which scales by the ranges", "scale")
    if metric == "precomputed":
        common["matrix"] = False
    if metric == "gower":
        common["mixed"] = True
        common["missing"] = common["missing"] or ("drop" if common["drop_missing"] else "pairwise")
    embeddings = metric == "cosine" and holds_arrays(common["file"])
    scale = scale or ("none" if embeddings or metric in (*UNSCALED, "gower") else "zscore")
    return settings.RowClusters(metric=metric or "euclidean", scale=scale, embeddings=embeddings, **others)


def _ranking(common: dict[str, Any], components: Request) -> Callable[["Dataset"], settings.Ranking]:
    """What makes the settings of a ranking, whose options are taken from `common`."""
    from .indicators import ranking

    given = {name: common.pop(name) for name in _RANKING}
    _only_with(given["score"] != "pca", "to --score efficacy", "weights")
    _only_with(given["score"] != "efficacy" and not given["weights"], "to --score pca", "bootstrap")
    _only_with(common["by"] is None, "without --by", "bootstrap")
    return lambda data: ranking(data, components=components, **given)


def _regression(common: dict[str, Any], **others: Any) -> settings.Regression | None:
    """The settings of a regression, if there is a target. Their options are taken from `common`."""
    train = common.pop("train")
    errors = common.pop("errors")
    has_target = common["target"] is not None or common["formula"] is not None
    _only_with(has_target, "with --target or --formula", "train", "errors", "cluster_by")
    _only_with(common["formula"] is None, "without --formula, which names it", "target")
    _only_with(common["cluster_by"] is None, "without --cluster-by", "errors")
    if common["cluster_by"] is not None:
        errors = "cluster"
    asked = settings.Regression(formula=common["formula"], train=train, errors=errors, **others)
    return asked if has_target else None


def _factoring(
    data: "Dataset", count: Any, rotation: str, reverse: tuple[str, ...], **others: Any
) -> settings.Factoring:
    from .indicators import analysed

    items = tuple(analysed(data, reverse, "--reverse"))
    return settings.Factoring(
        count, rotation=None if rotation == "none" else rotation, reverse=items, **others
    )


@click.group(
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="xmsa %(version)s")
@click.pass_context
def cli(context: click.Context) -> None:
    """Multivariate statistics for a saved table: CSV, text, Excel, Parquet or .npy.

    Rows are the things observed, and columns are standardised by default. Try `xmsa demo`.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@cli.command()
@click.option("--variables", is_flag=True, help="Cluster the columns (R-type), not the rows (Q-type).")
@options.count("-k", "The number of clusters.  [default: that with the best silhouette]")
@options.choice("--method", tuple(sorted(METHODS)), "The linkage.")
@options.metric(
    f"For rows: {', '.join(METRICS)}, or precomputed for a file of distances. For variables: "
    "correlation or cosine. The first is the default. Only gower takes categories.",
    "precomputed",
)
@click.option(
    "--power", type=click.FloatRange(0, min_open=True), metavar="P", help="The power of the minkowski metric."
)
@click.option(
    "--scale",
    type=click.Choice(["zscore", "minmax", "none"]),
    help="How to scale the columns before comparing rows.  "
    "[default: zscore; none for counts, presence, and cosine in .npy or Parquet]",
)
@click.option("--signed", is_flag=True, help="Put variables at the distance 1 - r, not 1 - |r|.")
@options.group
@options.results
@options.reading
def cluster(
    variables: bool,
    k: int | None,
    method: str,
    metric: str | None,
    power: float | None,
    scale: settings.Scale | None,
    signed: bool,
    **common: Any,
) -> None:
    """Cluster the rows or the variables."""
    _only_with(metric == "minkowski", "with --metric minkowski", "power")
    of_rows = _row_clusters(common, metric, scale, k=k, method=method, power=power)

    def asked(data: "Dataset") -> settings.Analysis:
        by_column = variables or data.is_matrix
        _only_with(by_column, "with --variables", "signed")
        _only_with(not by_column, "to clusters of rows", "scale", "group")
        if not by_column:
            return of_rows
        is_similarity = metric in (None, "correlation", "cosine")
        _only_with(is_similarity, "as correlation or cosine to variables", "metric")
        if metric == "cosine":
            data.require_rows("--metric cosine")
        return settings.VariableClusters(k, method, metric or "correlation", signed)

    _analyse(asked, **common)


@cli.command()
@options.components("0.85")
@options.scale
@options.results
@options.reading
def pca(components: Request, scale: str, **common: Any) -> None:
    """Find the principal components."""
    _analyse(lambda data: settings.Components(components, scale == "zscore"), **common)


@cli.command()
@options.ranking
@options.components("0.85")
@options.results
@options.reading
def rank(components: Request, **common: Any) -> None:
    """Rank the rows by a composite of their columns."""
    _only_with(common["score"] != "efficacy" and not common["weights"], "to --score pca", "components")
    asked = _ranking(common, components)
    _analyse(asked, **common)


@cli.command()
@options.factors("-n")
@options.choice("--method", get_args(Extraction), "The extraction.")
@options.rotation
@options.results
@options.reading
def factor(factors: Any, method: str, rotation: str, reverse: tuple[str, ...], **common: Any) -> None:
    """Find common factors, and the reliability of their items."""
    _analyse(lambda data: _factoring(data, factors, rotation, reverse, method=method), **common)


@cli.command()
@options.model
@options.choice(
    "--method",
    ("ols", "ridge", "pcr", "pls", "stepwise"),
    "Least squares, ridge, principal components, partial least squares, or a selection of the terms.",
)
@click.option(
    "--alpha",
    type=click.FloatRange(0),
    metavar="A",
    help="The ridge penalty.  [default: by generalised cross-validation]",
)
@options.components("cv", "cv")
@options.choice("--criterion", ("aic", "bic"), "What stepwise selection minimises.")
@options.scale
@options.results
@options.reading
def regress(
    method: str, alpha: float | None, components: Any, criterion: str, scale: str, **common: Any
) -> None:
    """Regress one column on the others."""
    _only_with(method == "ridge", "with --method ridge", "alpha")
    _only_with(method in ("pcr", "pls"), "with --method pcr or pls", "components")
    _only_with(
        method != "pls" or isinstance(components, int) or components == "cv",
        "as a count or cv to pls",
        "components",
    )
    _only_with(method == "stepwise", "with --method stepwise", "criterion")
    _only_with(method in ("ols", "stepwise"), "with --method ols or stepwise", "errors", "cluster_by")
    _only_with(common["missing"] != "pairwise", "as drop to a regression", "missing")
    asked = _regression(
        common,
        method=method,
        standardize=scale == "zscore",
        alpha="gcv" if alpha is None else alpha,
        components=components,
        criterion=criterion,
    )
    if asked is None:
        raise click.UsageError("Pass --target, or --formula.")
    _analyse(lambda data: asked, formula_only=True, **common)


def _parts(ctx: click.Context, param: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    kind = click.Choice(get_args(settings.Part))
    return tuple(kind.convert(part.strip(), param, ctx) for text in lists for part in text.split(","))


@cli.command()
@options.destination("The .html page to write, or an .xlsx file for its tables.", required=True)
@options.language
@click.option("--title", help="The heading of the page.  [default: the table's own]")
@click.option(
    "--sections",
    multiple=True,
    metavar="LIST",
    callback=_parts,
    help=f"Only these, of: {', '.join(get_args(settings.Part))}.",
)
@options.group
@options.count("-k", "The number of clusters of rows.  [default: that with the best silhouette]")
@click.option("--linkage", type=click.Choice(sorted(METHODS)), help="The linkage of the rows.")
@options.metric("The distance between rows, as for cluster. Only gower takes categories.")
@options.components("0.85")
@options.factors()
@options.rotation
@click.option("--rank", is_flag=True, help="Rank the rows. So does each of the options up to --bootstrap.")
@options.ranking
@options.model
@options.reading
def report(
    output: Path,
    lang: Language,
    title: str | None,
    sections: tuple[settings.Part, ...],
    k: int | None,
    linkage: str | None,
    metric: str | None,
    components: Request,
    factors: Any,
    rotation: str,
    reverse: tuple[str, ...],
    rank: bool,
    **common: Any,
) -> None:
    """Write the whole analysis as one HTML page."""
    from .output import as_xlsx, check_destination
    from .report import analyses
    from .restating import analysing

    owners = {
        "rows": ("linkage", "metric"),
        "factor": ("factors", "rotation", "reverse"),
        "ranking": ("rank", "by", *_RANKING),
        "regression": ("train", "errors", "cluster_by"),
    }
    for part, names in owners.items():
        _only_with(not sections or part in sections, f"with {part} among the --sections", *names)
    is_ranked = "ranking" in sections or any(map(_is_given, owners["ranking"]))
    rows = _row_clusters(common, metric, k=k, method=linkage)
    ranking = _ranking(common, components)
    regression = _regression(common)
    _only_with(
        regression is not None or "regression" not in sections, "with --target for regression", "sections"
    )
    common["missing"] = common["missing"] or "auto"
    file = common.pop("file")
    with speaking(lang):
        check_destination(output, file, (".html", ".htm", ".xlsx"))
        with _table(file, common) as whole:
            data = whole.varying()
            asked = settings.Report(
                title,
                sections,
                rows,
                components=settings.Components(components),
                factoring=_factoring(data, factors, rotation, reverse),
                ranking=ranking(data) if is_ranked else None,
                regression=regression,
            )
            is_page = output.suffix.lower() != ".xlsx"
            with analysing(data):
                found = analyses.sections(data, asked)
                page = analyses.as_page(found, data, asked, file) if is_page else ""
            _write(output, page.encode() if is_page else as_xlsx(found, data))
        click.echo(say("Wrote {path}", path=click.format_filename(output)))


@cli.command()
@options.language
@options.back_end
@click.pass_context
def demo(context: click.Context, lang: Language, backend: str, device: str | None) -> None:
    """Run the workflow on a table of the US states."""
    from .demo import STEPS, TABLE, introduction

    context.with_resource(speaking(lang))
    click.echo(introduction())
    for name, *arguments in map(str.split, STEPS):
        click.echo(f"\n\n$ xmsa {name} {TABLE.name} {' '.join(arguments)}\n")
        arguments += [
            str(TABLE),
            "--lang",
            lang,
            "--backend",
            backend,
            *(["--device", device] if device else []),
        ]
        with cli.commands[name].make_context(name, arguments, context) as step:
            step.command.invoke(step)
    click.echo("\n" + say("For a page with pictures as well:") + "\n")
    click.echo(f'$ xmsa report "{TABLE}" --drop white --target murder -o report.html')


@cli.command("warm-up")
def warm_up_command() -> None:
    """Compile the kernels into the cache, for an image or a CI job."""
    warm_up()
    click.echo("The kernels are compiled.")
