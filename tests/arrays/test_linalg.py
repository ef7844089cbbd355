"""The linear algebra primitives against their definitions."""

import numpy as np
import pytest

from xmsa._arrays.indexing import inverse_permutation
from xmsa._results.affine import affine
from xmsa._runtime.kernels import kernel_policy


@pytest.mark.parametrize(
    ("n", "p", "k"), [(5, 3, 2), (40003, 3, 1), (3001, 20, 9), (1200, 70, 70), (9, 4000, 3), (3000, 2, 90)]
)
def test_affine(backend, n, p, k):
    generator = np.random.default_rng(k)
    center, add = 1000 + generator.normal(size=p), generator.normal(size=k)
    x = (center + generator.normal(size=(n, p))).astype(backend.precision)
    weights = (generator.normal(size=(p, k)) / np.sqrt(p)).astype(backend.precision)
    vectors = {"subtract": backend.array(center, "float64"), "add": backend.array(add, "float64")}
    result = affine(backend.array(x), backend.array(weights), **vectors)
    backend.assert_close(result, (x - center) @ weights + add, rtol=0, atol=backend.pick(1e-13, 1e-5))


@pytest.mark.parametrize("policy", ["always", "never"])
def test_affine_takes_any_layout_and_passes_nan_on(policy):
    generator = np.random.default_rng(0)
    table, weights = generator.integers(100, size=(9001, 10)).astype(float), generator.normal(size=(5, 2))
    part = table[:, :5].copy()
    with kernel_policy(policy):
        for x in (part, table[::-1, ::2], np.asfortranarray(part), np.float32(part), np.uint8(part)):
            np.testing.assert_allclose(affine(x, weights), x @ weights, atol=1e-12)
        part[-1, 4], weights[4] = np.nan, 0
        assert np.isnan(affine(part, weights)).sum(axis=1).tolist() == [0] * 9000 + [2]


def test_inverse_permutation(backend64):
    assert backend64.host(inverse_permutation(backend64.array([2, 0, 1], "int64"))).tolist() == [1, 2, 0]
