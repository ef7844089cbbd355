"""The entry check, data frames, and arrays of every library."""

from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch

from xmsa._arrays.linalg import matmul
from xmsa._input.checks import as_like, as_matrix, require_finite
from xmsa._input.frames import column_names, row_names
from xmsa._input.host import host_view
from xmsa._options import require_count, require_option

ROWS = [[1, 2], [3, 5], [4, 1]]


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        (ROWS, "float64"),
        (np.uint8(ROWS), "float64"),
        (np.float16(ROWS), "float32"),
        (np.array(ROWS, ">f4"), "float32"),
        (np.array(ROWS, np.longdouble), "float64"),
        ([[Decimal(value) for value in row] for row in ROWS], "float64"),
        (np.ma.array(ROWS), "float64"),
        (pd.DataFrame(ROWS).astype({0: "Int64", 1: "float32"}), "float64"),
        (
            pl.DataFrame(ROWS, orient="row", schema={"a": pl.Int128, "b": pl.Int64}).cast(
                {"b": pl.Decimal(9, 2)}
            ),
            "float64",
        ),
        (pd.DataFrame(ROWS, dtype="float32"), "float32"),
        (pl.DataFrame(ROWS, orient="row"), "float64"),
        (pa.table({"a": [1, 3, 4], "b": [2.0, 5, 1]}), "float64"),
    ],
)
def test_tables_become_native_float_arrays(given, dtype):
    matrix = as_matrix(given, "x")
    assert (type(matrix), matrix.dtype, matrix.tolist()) == (np.ndarray, np.dtype(dtype), ROWS)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ([], ValueError, "empty"),
        (np.zeros((3, 0)), ValueError, "empty"),
        ([1, 2], ValueError, r"2-D.*\(-1, 1\)"),
        (np.zeros((1, 2, 3)), ValueError, "2-D"),
        ([[1, 2], [3]], ValueError, "different lengths"),
        ([[1, "2"]], TypeError, r"text at \[0, 1\]"),
        ({"a": 1}, TypeError, "a dict"),
        ([[1j]], TypeError, "real numbers, not complex"),
        (np.zeros((2, 2), "datetime64[s]"), TypeError, "real numbers"),
        (np.ma.masked_equal(ROWS, 5), ValueError, "masked"),
        (scipy.sparse.eye(2), TypeError, "toarray"),
        (torch.eye(2).to_sparse(), TypeError, "to_dense"),
        (da.ones((2, 2)), TypeError, "compute"),
        (pd.DataFrame({"a": [1], "city": ["北京"]}), TypeError, "Column 'city'"),
        (pd.DataFrame(ROWS, columns=["a", "a"]), ValueError, "repeated column names"),
    ],
)
def test_bad_tables(given, error, message):
    with pytest.raises(error, match=message):
        as_matrix(given, "x")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("column", [[1, None, 3], [True, None, False]])
def test_a_missing_cell_is_named(library, column):
    frame = library({"a": [1, 2, 3], "b": column})
    frame = frame.convert_dtypes() if library is pd.DataFrame else frame
    with pytest.raises(ValueError, match=r"x has NaN .* row 1, column 'b'"):
        require_finite(as_matrix(frame, "x"), "x", columns=column_names(frame))


def test_names():
    frame = pd.DataFrame(ROWS, columns=["a", 7], index=["r", "s", "t"])
    assert (column_names(frame), row_names(frame)) == (("a", 7), ("r", "s", "t"))
    for unnamed in (pd.DataFrame(ROWS), np.array(ROWS), ROWS):
        assert (column_names(unnamed), row_names(unnamed)) == (None, None)


def test_libraries_and_devices_are_not_mixed():
    with pytest.raises(TypeError, match="y is a torch array, but x uses numpy"):
        as_like(torch.ones(2), "y", np.ones(2))
    with pytest.raises(ValueError, match="y is on device meta, but x is on cpu"):
        as_like(torch.ones(2, device="meta"), "y", torch.ones(2))


def test_options_and_counts():
    with pytest.raises(ValueError, match=r"Unknown method \['a'\]. Choose one of: 'a', 'b'"):
        require_option(["a"], "method", {"a": 1, "b": 2})
    assert require_count(np.int8(3), "k", 1, 3) == 3
    for value, error in [(True, TypeError), (2.0, TypeError), (0, ValueError), (4, ValueError)]:
        with pytest.raises(error, match="k must be a whole number from 1 to 3"):
            require_count(value, "k", 1, 3)


def test_products_ignore_autocast_and_reduced_precision():
    a = torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
    expected = a.double() @ a.double()
    with torch.autocast("cpu"):
        torch.testing.assert_close(matmul(a, a), expected.float(), rtol=0, atol=1e-4)
    engine = torch.backends.mkldnn.matmul
    before, engine.fp32_precision = engine.fp32_precision, "bf16"
    try:
        torch.testing.assert_close(matmul(a, a), expected.float(), rtol=0, atol=1e-4)
    finally:
        engine.fp32_precision = before


def test_only_plain_cpu_tensors_have_a_host_view():
    x = torch.ones(3)
    assert host_view(x).ctypes.data == x.data_ptr()
    assert host_view(x.bfloat16()) is None
    assert host_view(x.requires_grad_()) is None
    with torch.no_grad():
        assert host_view(x) is not None
