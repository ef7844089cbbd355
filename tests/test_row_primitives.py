"""The tiled primitives and the Gram kernel against their definitions, for every layout of the input."""

import numpy as np
import pytest

from xmsa._backend import columns, kernel_policy, products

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
    monkeypatch.setattr(columns, "CPU_TILE", 2**11)
    monkeypatch.setattr(columns, "SERIAL", 0)
    monkeypatch.setattr(products, "SERIAL", 0)


def whole_numbers(n, p, dtype):
    """Values whose sums and products are exact, so that any dropped or repeated term shows."""
    return np.random.default_rng([n, p]).integers(-9, 10, (n, p)).astype(dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("policy", ["never", "always"])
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
            with kernel_policy(policy):
                sums, found = products.shifted_products(blocks, z[0], w)
            weighted = d if w is None else d * w[:, None]
            np.testing.assert_array_equal(sums, weighted.sum(axis=0))
            np.testing.assert_array_equal(found, weighted.T @ d)


@pytest.mark.parametrize("policy", ["never", "always"])
def test_rows_that_share_memory_and_very_wide_tables(policy):
    for x in (np.broadcast_to(np.arange(5.0), (700, 5)), whole_numbers(3, products.WIDE + 1, float)):
        with kernel_policy(policy):
            found = products.shifted_products([x], np.ones(x.shape[1]))[1]
        np.testing.assert_array_equal(found, (x - 1).T @ (x - 1))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5, 3), (4133, 1), (2500, 3), (130, 70), (3, 2100)])
def test_column_primitives(layout, shape):
    z = whole_numbers(*shape, "float64")
    x, weights = LAYOUTS[layout](z), np.arange(len(z)) % 3.0
    np.testing.assert_array_equal(columns.extremes(x), [z.min(axis=0), z.max(axis=0)])
    np.testing.assert_array_equal(columns.extremes(x, weights > 1)[0], z[weights > 1].min(axis=0))
    np.testing.assert_array_equal(
        columns.shifted_squares(x, z[0], weights), [weights @ (z - z[0]), weights @ (z - z[0]) ** 2]
    )
    steps = [("subtract", z[0]), ("flush", np.full(shape[1], 2.0)), ("multiply", 3.0)]
    result, total = columns.columnwise(x, steps, witness=True)
    np.testing.assert_array_equal(result, 3 * np.where(np.abs(z - z[0]) < 2, 0, z - z[0]))
    assert total == result.sum()
    np.testing.assert_array_equal(x, z)
