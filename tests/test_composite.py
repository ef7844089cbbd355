"""Composite scores, ranks and their stability."""

import numpy as np
import pandas as pd
import pytest

import xmsa


def indicators(n=40, seed=0):
    generator = np.random.default_rng(seed)
    return generator.normal(size=(n, 1)) + 0.3 * generator.normal(size=(n, 4))


def by_hand(x, k, rows=None):
    """The scores of `rows` under a fit to `x`."""
    values, vectors = np.linalg.eigh(np.corrcoef(x.T))
    z = ((x if rows is None else rows) - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    return z @ (vectors * np.sign(vectors.sum(axis=0)))[:, -k:] @ values[-k:] / values.sum()


def test_gj_shuffled(backend, reference):
    expected, order = reference.expected("gj"), np.random.default_rng(1).permutation(30)
    result = xmsa.composite(backend.array(reference.table("gj/gj.txt")[order]), 4)
    for source, atol in (
        (expected["published"], 1e-4),
        (expected["octave"]["pca"], backend.pick(1e-10, 1e-5)),
    ):
        backend.assert_close(result.scores, np.array(source["composite_score"])[order], rtol=0, atol=atol)
    np.testing.assert_array_equal(backend.host(result.ranks), np.array(expected["published"]["rank"])[order])
    np.testing.assert_array_equal(backend.host(result.order), np.argsort(order))
    backend.assert_close(result.weights, np.array(expected["octave"]["pca"]["eigenvalues"][:4]) / 10)
    assert result.fragile == ()


@pytest.mark.parametrize("n", [40, 20000])
def test_kinds_orient_the_columns(backend, n):
    good = indicators(n)
    good[:, 2:] -= good[:, 2:].max(axis=0)
    side = np.where(np.arange(n) % 2, 1, -1)
    x = np.c_[good[:, 0], -good[:, 1], 7 + side * good[:, 2], 5 + side * (good[:, 3] - 1)]
    result = xmsa.composite(backend.array(x), kinds=["max", "min", 7, (4, 6)])
    backend.assert_close(result.scores, by_hand(good, 1), atol=backend.pick(1e-12, 1e-5))
    np.testing.assert_array_equal(backend.host(result.ranks)[backend.host(result.order)], np.arange(1, n + 1))


@pytest.mark.parametrize("copies", [3, 3001])
def test_equal_rows_share_a_rank(backend, copies):
    x = np.tile(indicators(5), (copies, 1))
    result = xmsa.composite(backend.array(x), 1)
    places = np.argsort(np.argsort(-by_hand(x, 1)[:5]))
    ranks = np.tile(places * copies + 1, copies)
    np.testing.assert_array_equal(backend.host(result.ranks), ranks)
    np.testing.assert_array_equal(backend.host(result.order), np.argsort(ranks, stable=True))


@pytest.mark.parametrize(
    ("x", "fragile"),
    [
        ([[1, 2], [2, 1], [3, 5], [5, 4], [6, 9]], (1,)),
        ([[1, 1], [1, -1], [-1, 1], [-1, -1]], (0, 1)),
    ],
)
def test_fragile_signs_are_named(backend, x, fragile):
    with pytest.warns(xmsa.StatisticalWarning, match="PC2 is fragile"):
        result = xmsa.composite(backend.array(x), 2)
    assert result.fragile == fragile
    assert "fragile" in result.summary()


def test_bootstrap_matches_refitting_by_hand(backend64):
    x = indicators(25) * [1, 2, 3, 4]
    x[:, 3] += 5 * np.random.default_rng(3).normal(size=25)
    result = xmsa.composite(backend64.array(x), 2, bootstrap=40, seed=7)
    generator = np.random.default_rng(7)
    scores = np.array([by_hand(x[generator.integers(25, size=25)], 2, x) for _ in range(40)])
    ranks = np.sort(np.argsort(np.argsort(-scores)) + 1, axis=0)
    np.testing.assert_array_equal(backend64.host(result.rank_intervals), ranks[[1, -2]].T)
    assert "Sign flips" in result.summary()


def test_bootstrap_counts_the_flips_of_a_fragile_sign():
    x = indicators(200)[:, :3] + 0.5 * np.random.default_rng(1).normal(size=(200, 1)) * [1, -1, 0]
    with pytest.warns(xmsa.StatisticalWarning, match="PC2"):
        flips = xmsa.composite(np.r_[x, x[:, [1, 0, 2]]], 2, bootstrap=100).sign_flips
    assert flips[0] == 0
    assert 0.3 < flips[1] < 0.7


def test_bootstrap_survives_resamples_without_variance():
    result = xmsa.composite([[1, 1], [2, 3]], bootstrap=50)
    assert result.rank_intervals.tolist() == [[1, 2], [1, 1]]


def test_names_reach_the_ranking():
    frame = pd.DataFrame({"quality": [7, 9, 4], "price": [30, 20, 60]}, index=["北京", "b", "c"])
    result = xmsa.composite(frame, kinds={"price": "min"})
    assert result.ranking == ("b", "北京", "c")
    assert result.pca.columns == ("quality", "price")
    assert result.summary().index("\nb ") < result.summary().index("\n北京 ")
    with pytest.raises(ValueError, match="row 1, column 'price'"):
        xmsa.composite(frame.assign(price=[1, np.inf, 2]))


def test_more_indicators_than_rows(backend):
    x = np.arange(4.0)[:, None] + 0.1 * np.random.default_rng(0).normal(size=(4, 9))
    backend.assert_close(xmsa.composite(backend.array(x)).scores, by_hand(x, 1))


def test_rows_are_needed():
    for x in (xmsa.moments(indicators()), iter([indicators()])):
        with pytest.raises(TypeError, match="needs them all"):
            xmsa.composite(x)
