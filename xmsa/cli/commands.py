"""The commands. Each imports what it needs when it runs, so that ``--help`` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from .. import __version__, warm_up
from .._cluster.linkage import METHODS
from .._decomposition.n_components import Request
from .._distance.metrics import METRICS
from .._factor.factor import Method as Extraction
from .._files import replacing
from .._messages import Language, speaking
from . import options
from .messages import one_line
from .reading.settings import Reading

if TYPE_CHECKING:
    from .dataset import Dataset
    from .report.clusters import Scale
    from .report.sections import Section

#: The metrics of counts, of presence and of given distances, in which zero has a meaning that centring loses.
UNSCALED = ("braycurtis", "canberra", "jaccard", "precomputed")


def _tell(notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        click.echo(f"Note: {one_line(note)}", err=True)


def _analyse(
    analysis: Callable[["Dataset"], "Section"], file: Path, output: Path | None, as_json: bool, **reading: Any
) -> None:
    from . import output as out
    from .reading.reader import read
    from .restating import analysing

    if output is not None:
        out.check_destination(output, file, out.WRITERS)
    data = read(file, Reading(**reading))
    with analysing(data):
        section = analysis(data)
    if output is not None:
        with replacing(output) as written:
            written.write(out.WRITERS[output.suffix.lower()](section, data))
    _tell(data.notes)
    click.echo(out.as_json(section, data) if as_json else out.as_text(section), nl=not as_json)


def _only_with(condition: bool, setting: str, name: str) -> None:
    """Refuse options that would have no effect."""
    source = click.get_current_context().get_parameter_source(name)
    if not condition and source is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError(f"--{name} applies only {setting}. Leave it out.")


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
@click.option(
    "--metric",
    type=click.Choice([*METRICS, "precomputed"]),
    metavar="NAME",
    help=f"For rows: {', '.join(METRICS)}, or precomputed for a file of distances. For variables: "
    "correlation or cosine. The first is the default.",
)
@click.option(
    "--power", type=click.FloatRange(0, min_open=True), metavar="P", help="The power of the minkowski metric."
)
@click.option(
    "--scale",
    type=click.Choice(["zscore", "minmax", "none"]),
    help="How to scale the columns before comparing rows.  "
    f"[default: zscore; none for {', '.join(UNSCALED)}]",
)
@click.option("--signed", is_flag=True, help="Put variables at the distance 1 - r, not 1 - |r|.")
@options.results
@options.reading
def cluster(
    variables: bool,
    k: int | None,
    method: str,
    metric: str | None,
    power: float | None,
    scale: "Scale | None",
    signed: bool,
    **common: Any,
) -> None:
    """Cluster the rows or the variables."""
    from .report import clusters

    _only_with(metric == "minkowski", "with --metric minkowski", "power")
    if (metric in UNSCALED and scale == "zscore") or (metric == "precomputed" and scale == "minmax"):
        raise click.UsageError(f"--metric {metric} has no meaning after --scale {scale}. Leave --scale out.")
    scaling: Scale = scale or ("none" if metric in UNSCALED else "zscore")
    if metric == "precomputed":
        common["matrix"] = False

    def analysis(data: "Dataset") -> "Section":
        by_column = variables or data.is_matrix
        _only_with(by_column, "with --variables", "signed")
        _only_with(not by_column, "to clusters of rows", "scale")
        if not by_column:
            params = {"p": power} if power else {}
            return clusters.of_rows(data, k, scaling, method=method, metric=metric or "euclidean", **params)
        is_similarity = metric in (None, "correlation", "cosine")
        _only_with(is_similarity, "as correlation or cosine to variables", "metric")
        if metric == "cosine":
            data.require_rows("--metric cosine")
        similarity = metric or "correlation"
        return clusters.of_variables(data, k, method=method, similarity=similarity, absolute=not signed)

    _analyse(analysis, **common)


@cli.command()
@options.components("0.85")
@options.scale
@options.results
@options.reading
def pca(components: Request, scale: str, **common: Any) -> None:
    """Find the principal components."""
    from .report.components import principal

    _analyse(lambda data: principal(data, components, scale), **common)


@cli.command()
@options.smaller_is_better
@options.components("0.85")
@options.bootstrap
@options.results
@options.reading
def rank(smaller_is_better: tuple[str, ...], components: Request, bootstrap: int, **common: Any) -> None:
    """Rank the rows by a composite of their principal components."""
    from .report.components import ranking

    _analyse(lambda data: ranking(data, components, smaller_is_better, bootstrap), **common)


@cli.command()
@click.option(
    "--factors",
    "-n",
    type=options.Amount("parallel", "kaiser", shares=False),
    help="How many.  [default: parallel; kaiser for a matrix without --observations]",
)
@options.choice("--method", get_args(Extraction), "The extraction.")
@options.choice(
    "--rotation", ("varimax", "quartimax", "equamax", "oblimin", "promax", "none"), "The rotation."
)
@options.results
@options.reading
def factor(factors: Any, method: str, rotation: str, **common: Any) -> None:
    """Find common factors."""
    from .report.factors import common_factors

    settings = {"method": method, "rotation": None if rotation == "none" else rotation}
    _analyse(lambda data: common_factors(data, factors, **settings), **common)


@cli.command()
@click.option("--target", required=True, metavar="COL", help="The column to predict.")
@options.choice("--method", ("ols", "ridge", "pcr"), "Least squares, ridge, or on principal components.")
@options.count("--train", "Fit the first N rows, and test on the rest.", 2)
@click.option(
    "--alpha",
    type=click.FloatRange(0),
    metavar="A",
    help="The ridge penalty.  [default: by generalised cross-validation]",
)
@options.components("cv", "cv")
@options.scale
@options.results
@options.reading
def regress(
    method: str, train: int | None, alpha: float | None, components: Any, scale: str, **common: Any
) -> None:
    """Regress one column on the others."""
    from .report.regression import regression

    _only_with(method == "ridge", "with --method ridge", "alpha")
    _only_with(method == "pcr", "with --method pcr", "components")
    settings = {
        "ols": {},
        "ridge": {"alpha": "gcv" if alpha is None else alpha, "standardize": scale == "zscore"},
        "pcr": {"n_components": components, "standardize": scale == "zscore"},
    }
    _analyse(lambda data: regression(data, method, train, **settings[method]), **common)


@cli.command()
@options.destination("The .html file to write.", required=True)
@options.language
@click.option("--title", help="The heading of the page.")
@click.option("--target", metavar="COL", help="Regress this column on the others.")
@options.smaller_is_better
@options.count("-k", "The number of clusters of rows.  [default: that with the best silhouette]")
@options.components("0.85")
@options.bootstrap
@options.reading
def report(file: Path, output: Path, lang: Language, title: str | None, **settings: Any) -> None:
    """Write the whole analysis as one HTML page."""
    from .output import check_destination
    from .reading.reader import read
    from .report import page
    from .report.contents import sections
    from .restating import analysing

    choices = {name: settings.pop(name) for name in ("k", "components", "smaller_is_better", "bootstrap")}
    with speaking(lang):
        check_destination(output, file, (".html", ".htm"))
        data = read(file, Reading(**settings)).varying()
        with analysing(data):
            html = page.render(list(sections(data, **choices)), title, file)
    with replacing(output) as written:
        written.write(html.encode())
    _tell(data.notes)
    click.echo(f"Wrote {click.format_filename(output)}")


@cli.command()
@options.back_end
@click.pass_context
def demo(context: click.Context, backend: str, device: str | None) -> None:
    """Run the workflow on a table of the US states."""
    from .demo import STEPS, TABLE, introduction

    click.echo(introduction())
    for name, *arguments in map(str.split, STEPS):
        click.echo(f"\n\n$ xmsa {name} {TABLE.name} {' '.join(arguments)}\n")
        arguments += [str(TABLE), "--backend", backend, *(["--device", device] if device else [])]
        with cli.commands[name].make_context(name, arguments, context) as step:
            step.command.invoke(step)
    click.echo("\nFor a page with pictures as well:\n")
    click.echo(f'$ xmsa report "{TABLE}" --drop white --target murder -o report.html')


@cli.command("warm-up")
def warm_up_command() -> None:
    """Compile the kernels into the cache, for an image or a CI job."""
    warm_up()
    click.echo("The kernels are compiled.")
