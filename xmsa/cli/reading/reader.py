"""From a file to a `Dataset` on the chosen back end."""

import dataclasses
import importlib
from pathlib import Path

import numpy as np
import polars as pl

from ..._arrays.namespace import namespace
from ..._arrays.transfer import move
from ..._arrays.types import Array
from ..._extras import require_extra
from ..._messages import say
from ..dataset import Dataset
from ..messages import listed, names
from .cells import missing_codes
from .cleaning import without_codes, without_empty, without_missing, without_rows
from .columns import Roles, assign_roles, positions
from .grid import require_decimals
from .layout import find_layout
from .rows import Rows, read_rows
from .settings import Reading
from .sources import opened, require_room
from .totals import without_totals


def _on_back_end(options: Reading) -> Array:
    """An empty array in the chosen library and on the chosen device."""
    if options.backend == "numpy":
        if options.device not in (None, "cpu"):
            raise ValueError(
                f"NumPy has no device {options.device!r}. Pass --backend torch or --backend cupy."
            )
        return np.empty(0)
    with require_extra(options.backend, "torch" if options.backend == "torch" else "cuda12"):
        library = importlib.import_module(options.backend)
    try:
        place = options.device
        if options.backend == "cupy":
            place = library.cuda.Device(int((place or "").removeprefix("cuda").lstrip(":") or 0))
        return move(np.empty(0), namespace(library.empty(0)), place)
    except Exception as error:  # Each library has its own way to say that there is no such device.
        cause = str(error).partition("\n")[0][:200]
        raise ValueError(
            f"{options.backend} cannot run there ({cause}). Check --backend and --device."
        ) from None


def _is_matrix(values: np.ndarray, notes: list[str]) -> bool:
    """Whether `values` can only be correlations. Of covariances or distances, the user must say."""
    if values.shape[0] != values.shape[1] or len(values) < 3:
        return False
    halves = values[np.triu_indices(len(values), 1)], values.T[np.triu_indices(len(values), 1)]
    if not (np.allclose(*halves, atol=0) or any(np.isnan(half).all() or not half.any() for half in halves)):
        return False
    if not np.diagonal(values).any():
        raise ValueError(
            "The table could hold distances. Pass --metric precomputed to cluster, or --no-matrix."
        )
    if not (np.allclose(np.diagonal(values), 1) and np.nanmax(np.abs(values)) <= 1 + 1e-6):
        raise ValueError(
            "The table is square and could be a covariance matrix. Pass --matrix or --no-matrix."
        )
    notes.append(say("The table is taken as a correlation matrix (--no-matrix reads it as observations)."))
    return True


def _matrix(rows: Rows, columns: list[str], headed: bool) -> tuple[np.ndarray, list[str]]:
    """The lower triangle or the whole matrix, and the names of its variables."""
    values, labels = rows.values, [] if rows.labels is None else rows.labels.to_list()
    if values.shape[0] != values.shape[1]:
        raise ValueError(
            f"--matrix needs as many rows as columns of numbers, but there are {values.shape[0]:,} and "
            f"{values.shape[1]:,}. Leave it out for observations, or check --label and --header."
        )
    if sorted(labels) == sorted(columns):
        values = values[[labels.index(name) for name in columns]]
    elif not headed and len(set(labels) - {""}) == len(values):
        columns = labels
    return values if np.nan_to_num(np.tril(values, -1)).any() else values.T, columns


def _labels(
    rows: Rows, numbers: np.ndarray, roles: Roles, headings: list[str], notes: list[str]
) -> pl.Series:
    if rows.labels is None or roles.label is None:
        return pl.Series(say("Row"), numbers)
    labels, blank = rows.labels, rows.labels == ""
    if blank.any():
        notes.append(
            say("Rows with no label go by their number: {rows}.", rows=listed(numbers[blank.to_numpy()]))
        )
        labels = labels.zip_with(~blank, pl.Series(numbers).cast(pl.String))
    if labels.hash().n_unique() < len(labels):
        repeated = labels.filter(labels.is_duplicated()).unique(maintain_order=True).head(100)
        notes.append(
            say("Some labels are repeated, and each of their rows is kept: {names}.", names=names(repeated))
        )
    return labels.alias(headings[roles.label] or say("Row"))


def _chosen(matrix: Dataset, options: Reading) -> Dataset:
    known = matrix.columns
    kept = set(positions(options.columns, known, "--columns") or range(len(known)))
    if not (kept := kept - set(positions(options.drop, known, "--drop"))):
        raise ValueError("No variable is left to analyse. Check --columns and --drop.")
    return matrix.without([name for j, name in enumerate(known) if j not in kept])


def read(path: Path, options: Reading) -> Dataset:
    like, notes = _on_back_end(options), list[str]()
    with opened(path, options, notes) as source:
        layout = find_layout(source, options, notes)
        is_matrix = options.matrix
        if is_matrix is None and _is_matrix(layout.values[:, ~np.isnan(layout.values).all(axis=0)], notes):
            is_matrix = True
        # A matrix is read whole, and then loses a row with each column.
        wanted = dataclasses.replace(options, columns=(), drop=()) if is_matrix else options
        body = source.body(layout.start).slice(0, options.max_rows)
        roles = assign_roles(layout, len(body.collect_schema()), wanted, notes)
        if layout.decimal == "," and options.decimal is None:
            for j in roles.analysed:
                require_decimals(layout.sample.cells[:, j], roles.names[j])
        size = min(source.rows, options.max_rows or source.rows) * (20 * len(roles.analysed) + 50)
        require_room(size, path, "Pass --columns or --max-rows, or give xmsa.moments its batches in Python.")
        codes = missing_codes(options.na, layout.decimal)
        rows = read_rows(body, layout, roles, options.skip_footer, list(codes), notes)

    columns = [roles.names[j] for j in roles.analysed]
    rows = without_rows(without_codes(rows, codes, columns, notes), options.drop_rows, notes)
    target = None if roles.target is None else roles.names[roles.target]
    if is_matrix or (is_matrix is None and _is_matrix(rows.values, notes)):
        values, columns = _matrix(rows, columns, any(layout.headings))
        data = Dataset(
            values,
            tuple(columns),
            pl.Series(columns),
            like,
            columns,
            notes,
            target,
            options.observations,
            True,
        )
        return _chosen(data, options) if is_matrix else data
    if options.observations is not None:
        raise ValueError("--observations applies only with --matrix. Leave it out.")

    rows, columns = without_empty(without_totals(rows, options.totals, notes), columns, roles.required, notes)
    complete = without_missing(rows, columns, options.drop_missing, notes)
    if (n := len(complete.values)) < 2:
        raise ValueError(f"{path.name} has {n} row(s) of data, but at least 2 are needed. Add rows.")
    numbers = np.arange(1, n + 1) if complete is rows else np.searchsorted(rows.lines, complete.lines) + 1
    labels = _labels(complete, numbers, roles, layout.headings, notes)
    values = np.asfortranarray(complete.values)  # One layout: a blank row must not change a last bit.
    return Dataset(
        values, tuple(columns), labels, like, roles.names, notes, target, n, required=roles.required
    )
