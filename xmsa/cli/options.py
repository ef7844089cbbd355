"""The options that several commands share."""

import codecs
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

from .._distance.metrics import METRIC_NAMES, own_name

Decorator: TypeAlias = Callable[[Any], Any]


class Amount(click.ParamType):
    """How many components or factors: a count, one of `rules`, or if `shares`, a share of the variance."""

    name = "amount"

    def __init__(self, *rules: str, shares: bool = True) -> None:
        self.rules = rules
        self.shares = shares

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "|".join(["N|SHARE" if self.shares else "N", *self.rules])

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text = str(value)
        if text in self.rules:
            return text
        if text.isdecimal() and int(text) > 0:
            return int(text)
        with contextlib.suppress(ValueError):
            share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
            if self.shares and 0 < share <= 1:
                return share
        choices = ["a count, a share such as 0.85" if self.shares else "a count", *self.rules]
        return self.fail(f"{text!r} is none of: {', '.join(choices)}.", param, ctx)


def _encoding(ctx: click.Context, param: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter(f"{name!r} is unknown. Try utf-8, gb18030 or cp1252.") from None


def _mark(name: str, text: str, **marks: str) -> Decorator:
    """An option that takes one of the `marks`, as itself or by its name."""

    def convert(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
        if value is not None and value not in (*marks, *marks.values()):
            raise click.BadParameter(f"{value!r} is none of: {', '.join(marks)}.")
        return value and marks.get(value, value)

    return click.option(name, metavar="|".join(marks), callback=convert, help=text)


def _all(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def choice(name: str, choices: tuple[str, ...], text: str) -> Decorator:
    """An option whose default is the first of its `choices`."""
    return click.option(name, type=click.Choice(choices), default=choices[0], show_default=True, help=text)


def count(name: str, text: str, low: int = 1, **settings: Any) -> Decorator:
    return click.option(name, type=click.IntRange(low, 2**31), metavar="N", help=text, cls=_Plain, **settings)


class _Plain(click.Option):
    """An option whose help does not repeat its range."""

    def get_help_extra(self, ctx: click.Context) -> Any:
        return {}


def components(default: str, *rules: str) -> Decorator:
    kind = Amount(*rules, "kaiser", "parallel")
    text = "How many principal components to keep."
    return click.option("--components", "-n", type=kind, default=default, show_default=True, help=text)


def factors(*names: str) -> Decorator:
    text = "How many factors.  [default: parallel; kaiser for a matrix without --observations]"
    return click.option("--factors", *names, type=Amount("parallel", "kaiser", shares=False), help=text)


def metric(text: str, *others: str) -> Decorator:
    def convert(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
        return value and own_name(value)

    kind = click.Choice([*METRIC_NAMES, *others])
    return click.option("--metric", type=kind, callback=convert, metavar="NAME", help=text)


def several(name: str, text: str, metavar: str = "COLS") -> Decorator:
    return click.option(name, multiple=True, metavar=metavar, help=text)


def destination(text: str, **settings: Any) -> Decorator:
    kind = click.Path(dir_okay=False, readable=False, path_type=Path)
    return click.option("--output", "-o", type=kind, help=text, **settings)


scale = choice("--scale", ("zscore", "none"), "Whether to standardise the columns.")
language = choice("--lang", ("en", "zh"), "The language: English or Chinese.")
group = click.option("--group", metavar="COL", help="Known groups of rows, to compare with what is found.")
ranking = _all(
    several("--smaller-is-better", "Columns such as costs, where less ranks higher."),
    several("--larger-is-better", "Columns where more ranks higher, as in all that no option names."),
    several("--best", "A column's best value or interval, as in ph=7 or growth=2:4.", "COL=LOW[:HIGH]"),
    click.option(
        "--score",
        type=click.Choice(["pca", "efficacy"]),
        help="Add up components, or scores from 60 to 100.  [default: pca; efficacy with --weights]",
    ),
    click.option("--weights", metavar="equal|entropy|COL=W,...", help="The weights of efficacy scores."),
    click.option("--by", metavar="COL", help="Rank within each value of this column, such as the year."),
    count("--bootstrap", "Resample this often to see how far the ranks move.", 0, default=0),
)
rotation = _all(
    choice("--rotation", ("varimax", "quartimax", "equamax", "oblimin", "promax", "none"), "The rotation."),
    several("--reverse", "Reverse-keyed items, for the reliability of each factor."),
)
model = _all(
    click.option("--target", metavar="COL", help="The column to predict from the others."),
    click.option("--formula", metavar="TEXT", help="The target and its terms, as in 'y ~ a * b + log(c)'."),
    count("--train", "Fit the first N rows, and test on the rest.", 2),
    choice(
        "--errors", ("classical", "HC0", "HC1", "HC2", "HC3"), "Standard errors: HC allows unequal variances."
    ),
    click.option("--cluster-by", metavar="COL", help="Let errors be correlated within each value of COL."),
)
back_end = _all(
    choice("--backend", ("numpy", "torch", "cupy"), "The array library that computes."),
    click.option("--device", metavar="NAME", help="Its device, such as cuda."),
)
results = _all(
    click.option("--json", "as_json", is_flag=True, help="Print JSON, not tables."),
    destination("Also write the results to a .csv, .json or .xlsx file."),
    language,
)
reading = _all(
    click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path)),
    several("--columns", "Keep only these: names, or numbers from 1, as in 1,2,7-10 or a-d."),
    several("--drop", "Leave out these columns."),
    click.option("--label", metavar="COL", help="The column that names the rows."),
    several("--categories", "Columns to take as categories, although they hold numbers or have many levels."),
    several("--drop-rows", "Leave out the rows with these labels.", "LABELS"),
    several("--na", "A number or word that means missing, such as -99.", "CODE"),
    click.option(
        "--missing",
        type=click.Choice(["drop", "pairwise", "raise"]),
        help="Leave out the rows with missing cells, use every value that is there, or stop.",
    ),
    click.option("--drop-missing", is_flag=True, help="As --missing drop, and also rows with no target."),
    click.option(
        "--totals", type=click.Choice(["drop", "keep"]), help="What to do with rows that seem to be totals."
    ),
    click.option(
        "--matrix/--no-matrix",
        default=None,
        help="The file is a correlation or covariance matrix, or a triangle of one.",
    ),
    count("--observations", "The number of observations behind the matrix.", 2),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    count("--skip-rows", "Skip this many rows at the top.", 0, default=0),
    count("--skip-footer", "Skip this many filled rows at the bottom.", 0, default=0),
    count("--max-rows", "Read only this many rows of data.", 2),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, by name or number."),
    click.option(
        "--encoding",
        metavar="NAME",
        default="utf-8",
        callback=_encoding,
        help="Such as gb18030 or cp1252, if not Unicode.",
    ),
    _mark(
        "--separator", "What stands between cells.", comma=",", semicolon=";", tab="\t", bar="|", space=" "
    ),
    _mark("--decimal", "The decimal mark.", point=".", comma=","),
    back_end,
)
