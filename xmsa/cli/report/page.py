"""Sections as one HTML page that needs no other file and runs no script."""

import base64
import io
import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path

import jinja2
import numpy as np
from matplotlib import pyplot

from ... import __version__, plot
from ..._messages import language, say
from ..._results.summary import Table
from ..dataset import Dataset
from .sections import Block, Figure, Remark, Section

_MOST_ROWS, _MOST_COLUMNS = 500, 16
# Text stays text, which the reader's browser draws: so no Chinese font need be installed.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "xmsa", "figure.dpi": 72, "savefig.dpi": 150}


def _picture(figure: Figure) -> str:
    """The figure as a data address."""
    with pyplot.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No installed font|Glyph .* missing")
        drawn = getattr(plot, figure.kind)(*figure.arguments, **figure.options, lang=language.get()).figure
        # Left to `savefig`, the layout would cost a second drawing.
        drawn.get_layout_engine().execute(drawn)
        drawn.set_layout_engine(None)
        drawn.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
        pyplot.close(drawn)
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _rows(table: Table) -> Iterator[tuple[str, ...]]:
    """The headings, then the first rows, of the first columns."""
    columns = []
    for heading, column in list(table.columns.items())[:_MOST_COLUMNS]:
        values = [value.item() if isinstance(value, np.generic) else value for value in column[:_MOST_ROWS]]
        columns.append(table.written(heading, values))
    return zip(*columns, strict=True)


def _omissions(table: Table) -> Iterator[str]:
    rows, columns = table.shape
    if rows > _MOST_ROWS:
        yield say("The first {shown:,} of {count:,} rows.", shown=_MOST_ROWS, count=rows)
    if columns > _MOST_COLUMNS:
        yield say("The first {shown:,} of {count:,} columns.", shown=_MOST_COLUMNS, count=columns)


def _kind(block: Block) -> str:
    """The name by which the page's template and style know a block."""
    return type(block).__name__.lower() if type(block) not in (str, Remark) else "text"


def render(sections: list[Section], data: Dataset, title: str | None, file: Path) -> str:
    pyplot.switch_backend("svg")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    tables, figures = itertools.count(1), itertools.count(1)
    return template.render(
        lang={"en": "en", "zh": "zh-Hans"}[language.get()],
        title=title or data.title or say("Multivariate analysis of {name}", name=file.stem),
        origin=say("From {name}, by xmsa {version}", name=file.name, version=__version__),
        unit=data.unit_line,
        summary=say("Summary"),
        sections=[section for section in sections if section.blocks],
        mentions=[section for section in sections if not section.blocks],
        runs=lambda blocks: [(kind, list(run)) for kind, run in itertools.groupby(blocks, _kind)],
        rows=_rows,
        omissions=_omissions,
        picture=_picture,
        next_table=lambda: say("Table {number}.", number=next(tables)),
        next_figure=lambda: say("Figure {number}.", number=next(figures)),
    )
