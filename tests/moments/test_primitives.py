"""The tiled primitives and the Gram kernel against their definitions, for every layout of the input."""

import numpy as np
import pytest

from xmsa._arrays.columns import columnwise, difference
from xmsa._arrays.indexing import reduce_into
from xmsa._moments import products
from xmsa._moments import reductions as columns
from xmsa._results.affine import affine, in_tiles
from xmsa._runtime import thresholds
from xmsa._runtime.kernels import kernel_policy

LAYOUTS = {
    "C": lambda x: x,
    "F": np.asfortranarray,
    "some columns": lambda x: np.c_[x, np.full((len(x), 3), np.nan, x.dtype)][:, :-3],
    "some rows of F": lambda x: np.asfortranarray(np.r_[x, x * np.nan])[: len(x)],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda x: x.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(thresholds, "CPU_TILE", 2**13)
    monkeypatch.setattr(thresholds, "THREADED_ENTRIES", 0)
    monkeypatch.setattr(thresholds, "UNTILED_ENTRIES", 100)


@pytest.fixture(params=["never", "always"])
def policy(request):
    with kernel_policy(request.param):
        yield


def whole_numbers(n, p, dtype):
    """Values whose sums and products are exact, so that any dropped or repeated term shows."""
    return np.random.default_rng([n, p]).integers(-9, 10, (n, p)).astype(dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_shifted_products(dtype, policy, layout):
    for n, p, q in [
        (1031, 1, 0),
        (1300, 3, 1),
        (257, 8, 1),
        (128, 17, 0),
        (645, 31, 4),
        (7, 200, 0),
        (90, 64, 0),
    ]:
        z, weights = whole_numbers(n, p + q, dtype), (np.arange(n) % 3.0) ** 2
        blocks = [LAYOUTS[layout](block.copy()) for block in (z[:, :p], z[:, p:]) if block.size]
        d = (z - z[0]).astype(float)
        for w in (None, weights):
            sums, found = products.shifted_products(blocks, z[0], w)
            weighted = d if w is None else d * w[:, None]
            np.testing.assert_array_equal(sums, weighted.sum(axis=0))
            np.testing.assert_array_equal(found, weighted.T @ d)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("most_columns", [96, np.inf])
def test_long_wide_tables_under_the_threshold_of_either_cpu(dtype, policy, most_columns, monkeypatch):
    monkeypatch.setattr(products.thresholds, "GRAM_KERNEL_COLUMNS", most_columns)
    for n, p in [(4100, 131), (21_500, 333)]:
        z = whole_numbers(n, p, dtype)
        d = (z - z[0]).astype(float)
        sums, found = products.shifted_products([z], z[0])
        np.testing.assert_array_equal(sums, d.sum(axis=0))
        np.testing.assert_array_equal(found, d.T @ d)


def test_rows_that_share_memory_and_very_wide_tables(policy):
    for x in (
        np.broadcast_to(np.arange(5.0), (700, 5)),
        whole_numbers(3, products.thresholds.THREADED_GRAM_COLUMNS + 1, float),
    ):
        found = products.shifted_products([x], np.ones(x.shape[1]))[1]
        np.testing.assert_array_equal(found, (x - 1).T @ (x - 1))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5, 3), (9133, 1), (3500, 3), (130, 70), (3, 2100), (40, 300)])
def test_column_primitives(policy, dtype, layout, shape):
    z = whole_numbers(*shape, dtype)
    x, weights, d = LAYOUTS[layout](z.copy()), np.arange(len(z)) % 3.0, z - z[0]
    np.testing.assert_array_equal(columns.extremes(x), [z.min(axis=0), z.max(axis=0)])
    np.testing.assert_array_equal(columns.extremes(x, weights > 1)[0], z[weights > 1].min(axis=0))
    np.testing.assert_array_equal(columns.shifted_squares(x, z[0]), [d.sum(axis=0), (d * d).sum(axis=0)])
    np.testing.assert_array_equal(columns.shifted_squares(x, z[0], weights), [weights @ d, weights @ d**2])
    steps = columnwise, x, lambda tile, out, a, b: difference(tile, out, a) / b, z[0], z[1] + 10
    result, checksum = in_tiles(*steps)
    np.testing.assert_array_equal(result, d / (z[1] + 10), strict=True)
    assert np.isfinite(checksum)
    np.testing.assert_array_equal(x, z)

    z[-2, -1] = np.nan
    assert np.isnan(in_tiles(columnwise, LAYOUTS[layout](z), *steps[2:])[1])
    assert all(np.isnan(end[-1]) for end in columns.extremes(LAYOUTS[layout](z)))


@pytest.mark.parametrize("reduction", ["minimum", "maximum"])
def test_reducing_into_an_array_keeps_every_bit(backend, reduction):
    values = backend.host(backend.array(np.random.default_rng(0).random((50, 7))))
    out = backend.array(np.full(7, np.inf if reduction == "minimum" else 0))
    reduce_into(out, backend.array(np.arange(350) % 7, np.int64), backend.array(values.ravel()), reduction)
    backend.assert_close(out, getattr(np, reduction).reduce(values), rtol=0)


def test_affine_subtracts_a_wider_vector_in_full(backend):
    x, weights = backend.array([[2**23], [2**23 + 1]], "float32"), backend.array([[2]], "float32")
    result = affine(x, weights, subtract=backend.array([2**23 + 0.5], "float64"))
    assert backend.host(result).tolist() == [[-1], [1]]


def test_affine_by_tiles_on_a_device(gpu_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(thresholds, "TENSOR_TILE", 1000)
    monkeypatch.setattr(thresholds, "MOST_GPU_TILE", 1000)
    monkeypatch.setattr(thresholds, "LEAST_GPU_TILE", 1000)
    x, weights = whole_numbers(701, 5, float), whole_numbers(5, 2, float)
    result = affine(torch.asarray(x), torch.asarray(weights), subtract=torch.asarray(x[0]))
    np.testing.assert_array_equal(result, (x - x[0]) @ weights)
