"""The primitives under regression, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from xmsa._arrays.linalg import column_norms, invert_upper, r_factor, upper_cholesky
from xmsa._regression.solvers.residuals import residual_sums
from xmsa._runtime.kernels import kernel_policy

exact = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize(("n", "p", "m", "weighted"), [(70, 3, 1, False), (33, 9, 2, True), (8, 2, 5, True)])
def test_sums_that_cancel_keep_their_digits(backend64, n, p, m, weighted):
    generator = np.random.default_rng(n)
    x = generator.normal(size=(n, p)) * 10.0 ** generator.integers(-8, 8, p)
    y, w = generator.normal(size=(n, m)), generator.random(n) if weighted else np.ones(n)
    design = np.c_[x / x.std(axis=0), np.ones(n)] * np.sqrt(w)[:, None]
    best = np.linalg.lstsq(design, y * np.sqrt(w)[:, None])[0]
    coef, level = best[:p] / x.std(axis=0)[:, None], best[p]

    residuals = exact(y) - exact(level) - exact(x) @ exact(coef)
    pulled = exact(w)[:, None] * residuals
    arrays = (x, y, w if weighted else None, np.zeros(p), level, coef)
    found = residual_sums(*(None if a is None else backend64.array(a) for a in arrays))
    gradient, sums, squares = map(backend64.host, found)
    # These sums are near 1e-15, which is also the error of working precision.
    scale = x.std(axis=0)[:, None]
    np.testing.assert_allclose(gradient / scale, (exact(x).T @ pulled).astype(float) / scale, atol=1e-20)
    np.testing.assert_allclose(sums, pulled.sum(axis=0).astype(float), atol=1e-20)
    np.testing.assert_allclose(squares, (pulled * residuals).sum(axis=0).astype(float), rtol=1e-14)


@pytest.mark.parametrize("layout", ["contiguous", "fortran", "reversed", "integers"])
def test_kernel_matches_the_definition_over_many_tiles(layout):
    generator = np.random.default_rng(0)
    x = generator.integers(-99, 99, (60_001, 11))
    x = {
        "contiguous": x / 7,
        "fortran": np.asfortranarray(x / 7),
        "reversed": (x / 7)[::-1],
        "integers": x,
    }[layout]
    arguments = x, generator.normal(size=(len(x), 2)), generator.random(len(x)), np.ones(11), np.ones(2)
    coef = generator.normal(size=(11, 2))
    with kernel_policy("always"):
        tuned = residual_sums(*arguments, coef)
    with kernel_policy("never"):
        portable = residual_sums(*arguments, coef)
    for ours, definition in zip(tuned, portable, strict=True):
        np.testing.assert_allclose(ours, definition, rtol=1e-14)


@pytest.mark.parametrize("size", [1, 48, 49, 131])
def test_triangles(backend64, size):
    a = np.random.default_rng(size).normal(size=(3 * size, size))
    r = upper_cholesky(backend64.array(a.T @ a))
    backend64.assert_close(r, np.linalg.cholesky(a.T @ a).T, atol=1e-12)
    backend64.assert_close(invert_upper(r) @ r, np.eye(size), atol=1e-12)
    backend64.assert_close(abs(r_factor(backend64.array(a))), np.abs(backend64.host(r)), atol=1e-12)
    assert upper_cholesky(backend64.array(-a.T @ a)) is None


def test_norms_whose_squares_are_out_of_range(backend64):
    units = np.array([1e200, 1e-200, 1, 0])
    backend64.assert_close(column_norms(backend64.array([3 * units, 4 * units])), 5 * units)
