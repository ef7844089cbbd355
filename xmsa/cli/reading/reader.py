"""From a file to a `Dataset` on the chosen back end."""

import dataclasses
import functools
import importlib
from pathlib import Path

import numpy as np
import polars as pl

from ..._arrays.core import move, namespace
from ..._arrays.types import Array
from ..._extras import require_extra
from ..dataset import Dataset
from ..messages import DataError, Notes, quoted
from .cells import missing_codes
from .cleaning import usable_rows, without_codes, without_empty, without_rows
from .columns import assign_roles, positions
from .formats import check_size, opened
from .grid import require_decimals
from .layout import find_layout
from .rows import Rows, read_rows
from .settings import Reading
from .text import keys, row_names, sort_text, with_merged_cells
from .totals import without_totals


def _on_back_end(options: Reading) -> Array:
    """An empty array in the chosen library and on the chosen device."""
    if options.backend == "numpy":
        if options.device not in (None, "cpu"):
            template = "NumPy has no device {device!r}. Pass --backend torch or --backend cupy."
            raise DataError(template, device=options.device)
        return np.empty(0)
    with require_extra(options.backend, "torch" if options.backend == "torch" else "cuda12"):
        library = importlib.import_module(options.backend)
    try:
        place = options.device
        if options.backend == "cupy":
            place = library.cuda.Device(int((place or "").removeprefix("cuda").lstrip(":") or 0))
        return move(np.empty(0), namespace(library.empty(0)), place)
    except Exception as error:  # Each library has its own way to say that there is no such device.
        template = "{library} cannot run there ({cause}). Check --backend and --device."
        cause = str(error).partition("\n")[0][:200]
        raise DataError(template, library=options.backend, cause=cause) from None


def _is_matrix(values: np.ndarray, notes: Notes) -> bool:
    """Whether `values` can only be correlations. Of covariances or distances, the user must say."""
    if values.shape[0] != values.shape[1] or len(values) < 3:
        return False
    halves = values[np.triu_indices(len(values), 1)], values.T[np.triu_indices(len(values), 1)]
    if not (np.allclose(*halves, atol=0) or any(np.isnan(half).all() or not half.any() for half in halves)):
        return False
    if not np.diagonal(values).any():
        raise DataError(
            "The table could hold distances. Pass --metric precomputed to cluster, or --no-matrix."
        )
    if not (np.allclose(np.diagonal(values), 1) and np.nanmax(np.abs(values)) <= 1 + 1e-6):
        raise DataError("The table is square and could be a covariance matrix. Pass --matrix or --no-matrix.")
    notes.add("The table is taken as a correlation matrix (--no-matrix reads it as observations).")
    return True


def _matrix(rows: Rows, headed: bool) -> tuple[np.ndarray, list[str]]:
    """The lower triangle or the whole matrix, and the names of its variables."""
    values, columns = rows.values, rows.columns
    labels = [] if rows.labels is None else rows.labels.to_list()
    if len(values) != len(columns):
        template = (
            "--matrix needs as many rows as columns of numbers, but there are {n:,} and {p:,}. Leave it out "
            "for observations, or check --label and --header."
        )
        raise DataError(template, n=len(values), p=len(columns))
    if sorted(labels) == sorted(columns):
        values = values[[labels.index(name) for name in columns]]
    elif not headed and len(set(labels) - {""}) == len(values):
        columns = labels
    return values if np.nan_to_num(np.tril(values, -1)).any() else values.T, columns


def _chosen(matrix: Dataset, options: Reading) -> Dataset:
    known = matrix.columns
    kept = set(positions(options.columns, known, "--columns") or range(len(known)))
    if not (kept := kept - set(positions(options.drop, known, "--drop"))):
        raise DataError("No variable is left to analyse. Check --columns and --drop.")
    return matrix.without([name for j, name in enumerate(known) if j not in kept])


def read(path: Path, options: Reading) -> Dataset:
    like = _on_back_end(options)
    notes = Notes()
    with opened(path, options, notes) as raw:
        layout = find_layout(raw, options, notes)
        is_matrix = options.matrix
        if is_matrix is None and _is_matrix(layout.values[:, ~np.isnan(layout.values).all(axis=0)], notes):
            is_matrix = True
        # A matrix is read whole, and then loses a row with each column.
        wanted = dataclasses.replace(options, columns=(), drop=()) if is_matrix else options
        body = raw.body(layout.start).slice(0, options.max_rows)
        roles = assign_roles(layout, len(body.collect_schema()), wanted, notes)
        if layout.decimal == "," and options.decimal is None:
            for j in roles.analysed:
                require_decimals(layout.sample.cells[:, j], roles.names[j])
        size = min(raw.rows, options.max_rows or raw.rows) * (20 * len(roles.analysed) + 50)
        check_size(size, path, "Pass --columns or --max-rows, or give xmsa.moments its batches in Python.")
        codes = missing_codes(options.na, layout.decimal)
        rows = read_rows(body, layout, roles, options.skip_footer, list(codes), notes)

    rows = with_merged_cells(rows, roles, notes)
    rows = without_rows(without_codes(rows, codes, notes), options.drop_rows, notes)
    target = None if roles.target is None else roles.names[roles.target]
    title, unit_line, units = layout.caption
    dataset = functools.partial(
        Dataset, like=like, notes=notes, target=target, title=title, unit_line=unit_line
    )
    if is_matrix or (is_matrix is None and _is_matrix(rows.values, notes)):
        if roles.keys:
            raise DataError("A matrix has no rows to group. Pass the table.")
        values, columns = _matrix(rows, any(layout.headings))
        data = dataset(
            values, tuple(columns), pl.Series(columns), columns, options.observations, is_matrix=True
        )
        return _chosen(data, options) if is_matrix else data
    if options.observations is not None:
        raise DataError("--observations applies only with --matrix. Leave it out.")

    rows = without_empty(without_totals(rows, options.totals, notes), roles.required, notes)
    rows, categories = sort_text(rows, roles, list(codes), notes)
    heading = "" if roles.label is None else layout.headings[roles.label]
    labels, entities = row_names(rows, roles, heading, notes)
    analysed = categories if roles.uses_categories else []
    kept = usable_rows(rows, labels, analysed, target is not None, options, notes)
    rows = rows[kept]
    if (n := len(rows.values)) < 2:
        template = "{file} has {n} row(s) of data, but at least 2 are needed. Add rows."
        raise DataError(template, file=path.name, n=n)
    if target is not None and (unknown := np.isnan(rows.values[:, -1]).sum()):
        template = "{count:,} row(s) have no {name}, so they are not fitted but predicted."
        notes.add(template, count=unknown, name=quoted(target))
    return dataset(
        np.asfortranarray(rows.values),  # One layout: a blank row must not change a last bit.
        tuple(rows.columns),
        labels.filter(kept),
        roles.names,
        n,
        required=roles.required,
        missing="pairwise" if options.missing == "pairwise" else "raise",
        dropped=tuple(labels.filter(~kept)),
        categories=tuple(rows.text[name].alias(name) for name in categories),
        entities=None if entities is None else entities.filter(kept),
        units={roles.names[j]: unit for j, unit in units if j < len(roles.names)},
        **keys(rows, roles, list(codes), notes),
    )
