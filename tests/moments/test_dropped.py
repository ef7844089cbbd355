"""Incomplete rows are left out, and their positions are those in the input."""

import operator

import numpy as np
import pytest

import xmsa
from xmsa._arrays.core import to_host
from xmsa._input.batches import reduce_batches
from xmsa._results.new_rows import map_affine

GONE = [0, 7, 10, 11, 12, 13, 14, 33, 39]


@pytest.fixture
def table():
    x = np.random.default_rng(0).normal(size=(40, 3))
    x[GONE, np.arange(len(GONE)) % 3] = np.nan
    return x


def assert_drops(found, table, gone=GONE):
    assert to_host(found.dropped).tolist() == gone
    assert (found.n, found.n_dropped) == (len(table) - len(gone), len(gone))
    tolerance = 1e-12 if found.precision == "float64" else 1e-5
    np.testing.assert_allclose(to_host(found.cov), np.cov(np.delete(table, gone, 0).T), atol=tolerance)


def test_whole_batches_and_sums_drop_the_same_rows(backend, table):
    parts = [backend.array(part) for part in np.split(table, 8)]
    assert_drops(xmsa.moments(backend.array(table), missing="drop"), table)
    assert_drops(xmsa.moments(iter(parts), missing="drop"), table)
    assert_drops(xmsa.moments(parts[:3], missing="drop") + xmsa.moments(parts[3:], missing="drop"), table)


def test_dask_blocks_and_partitions(table):
    da, dd, pd = map(pytest.importorskip, ("dask.array", "dask.dataframe", "pandas"))
    assert_drops(xmsa.moments(da.from_array(table, chunks=(5, 3)), missing="drop"), table)
    assert_drops(xmsa.moments(dd.from_pandas(pd.DataFrame(table), npartitions=8), missing="drop"), table)


def test_rows_with_no_weight_still_have_positions(table):
    first = xmsa.moments(table[1:6], weights=[0, 1, 1, 0, 1])
    assert (first + xmsa.moments(table, missing="drop")).dropped.tolist() == [5 + row for row in GONE]


def test_gaps_in_y_and_weights(table):
    y, weights = np.ones(40), np.ones(40)
    y[3], weights[20] = np.nan, np.nan
    kept, dropped, length = reduce_batches(
        np.split(table, 8),
        lambda batch: batch.positions.tolist(),
        operator.add,
        y,
        weights,
        missing="drop",
        record=lambda *found: found,
    )
    assert dropped.tolist() == sorted([*GONE, 3, 20])
    assert sorted(kept + dropped.tolist()) == list(range(length)) == list(range(40))


def test_a_gap_that_a_glance_misses():
    x = np.random.default_rng(0).normal(size=(500, 3))
    assert xmsa.moments(x, missing="drop").dropped is None
    x[101, 1] = np.nan
    assert_drops(xmsa.moments(x, missing="drop"), x, [101])


def test_errors_name_the_place_in_the_input(table):
    table[20, 1] = np.inf
    with pytest.raises(xmsa.InputError, match="infinity in row 20, column 1"):
        xmsa.moments(table, missing="drop")
    table[:, 2] = np.nan
    with pytest.raises(xmsa.InputError, match="Column 2 of x has no values"):
        xmsa.moments(np.split(table, 4), missing="drop")
    with pytest.raises(xmsa.InputError, match="Every row of x"):
        xmsa.moments([[1, None], [None, 2]], missing="drop")
    with pytest.raises(xmsa.InputError, match="missing"):
        xmsa.moments(table, missing="omit")


def test_new_rows_with_gaps(backend):
    rows = backend.array(np.array([[1, 2], [np.nan, 3], [np.nan, np.nan]]))
    weights, mean = backend.array(np.array([[1.0], [10]])), backend.array(np.ones(2))

    def scores(rows, missing):
        return to_host(map_affine(weights, rows, "x", subtract=mean, columns=None, missing=missing))[:, 0]

    np.testing.assert_array_equal(scores(rows, "drop"), [10, np.nan, np.nan])
    np.testing.assert_array_equal(scores(rows[1:, :], "drop"), [np.nan, np.nan])
    np.testing.assert_array_equal(scores(rows, "pairwise"), [10, 20, np.nan])
