"""Composite scores, ranks and their stability."""

import numpy as np
import pytest

import xmsa
from tests.optional import optional
from xmsa._runtime import thresholds

pd = optional("pandas")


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
    with pytest.warns(xmsa.StatisticalWarning, match="PC3, PC4 is fragile"):
        result = xmsa.composite(backend.array(reference.table("gj/gj.txt")[order]), 4)
    for source, atol in (
        (expected["published"], 1e-4),
        (expected["octave"]["pca"], backend.pick(1e-10, 1e-5)),
    ):
        backend.assert_close(result.scores, np.array(source["composite_score"])[order], rtol=0, atol=atol)
    np.testing.assert_array_equal(backend.host(result.ranks), np.array(expected["published"]["rank"])[order])
    np.testing.assert_array_equal(backend.host(result.order), np.argsort(order))
    backend.assert_close(result.weights, np.array(expected["octave"]["pca"]["eigenvalues"][:4]) / 10)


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


def contrast(generator, n, weights):
    """Indicators that rise together, with a second component of these `weights`."""
    common = generator.normal(size=(n, 1)) + generator.normal(size=(n, 1)) * weights
    return common + 0.5 * generator.normal(size=common.shape)


def resampled_cosines(x, k, generator):
    """The cosine between each component and its like in 200 resamples, all signed by their sums."""
    z = x[np.r_[[np.arange(len(x))], generator.integers(len(x), size=(200, len(x)))]]
    z = (z - z.mean(axis=1, keepdims=True)) / z.std(axis=1, keepdims=True)
    vectors = np.linalg.eigh(z.mT @ z).eigenvectors[:, :, : -k - 1 : -1]
    vectors *= np.sign(vectors.sum(axis=1, keepdims=True))
    return np.sum(vectors[1:] * vectors[0], axis=1).T


def test_a_sum_within_sampling_error_is_fragile(backend):
    x = contrast(np.random.default_rng(19), 35, np.repeat([0.7, -0.7], 4))
    with pytest.warns(xmsa.StatisticalWarning, match="PC2 is fragile"):
        result = xmsa.composite(backend.array(x), 2)
    assert result.fragile == (1,)
    assert backend.host(result.pca.components)[1].sum() > 0.05


def test_a_small_sum_is_firm_in_a_large_sample(backend):
    x = contrast(np.random.default_rng(0), 50_000, np.array([0.9, 0.5, 0.7, 0.7, -0.7, -0.7, -0.7, -0.7]))
    result = xmsa.composite(backend.array(x), 2)
    assert result.fragile == ()
    assert backend.host(result.pca.components)[1].sum() < 0.05


def test_close_eigenvalues_are_fragile_even_if_only_one_is_kept(backend):
    generator = np.random.default_rng(0)
    x = np.repeat(generator.normal(size=(200, 2)), 3, axis=1) + 0.5 * generator.normal(size=(200, 6))
    with pytest.warns(xmsa.StatisticalWarning, match="PC1 is fragile"):
        xmsa.composite(backend.array(x), 1)


@pytest.mark.parametrize("n", [200, 20_000])
def test_a_component_that_rests_on_one_row_is_fragile(backend, n):
    x = indicators(n)
    firm = xmsa.composite(backend.array(x), 1)
    x[n // 3] = 3 * n**0.5 * np.array([-1, 1, 1, 0])
    with pytest.warns(xmsa.StatisticalWarning, match="PC1 is fragile"):
        pulled = xmsa.composite(backend.array(x), 1)
    assert np.vdot(backend.host(firm.pca.components), backend.host(pulled.pca.components)) < 0.7


@pytest.mark.filterwarnings("ignore:The sign of")
@pytest.mark.parametrize(("n", "p"), [(25, 6), (120, 8), (20, 30)])
def test_the_guard_agrees_with_resampling(n, p):
    generator, cosines, named = np.random.default_rng(p), [], []
    for _ in range(25):
        x = generator.standard_t(5, (n, 3)) @ generator.normal(0.5, 0.7, (3, p)) + generator.normal(
            size=(n, p)
        )
        cosines.extend(resampled_cosines(x, 3, generator))
        named.extend(np.isin(range(3), xmsa.composite(x, 3).fragile))
    cosines, named = np.array(cosines), np.array(named)
    assert named[np.mean(cosines < 0, axis=1) > 0.1].mean() > 0.9
    assert named[np.mean(cosines < 0.7, axis=1) < 0.01].mean() < 0.1


@pytest.mark.filterwarnings("ignore:The sign of")
@pytest.mark.parametrize("n", [10, 60])
def test_constant_and_dead_columns_change_nothing(backend, n):
    x = contrast(np.random.default_rng(0), n, np.linspace(-1, 1.5, 20))
    dead = 1e-20 * np.random.default_rng(1).normal(size=n)
    result, expected = xmsa.composite(backend.array(np.c_[x, np.full(n, 0.1), dead]), 3), xmsa.composite(x, 3)
    backend.assert_close(result.scores, expected.scores, atol=backend.pick(1e-12, 1e-4))
    assert result.fragile == expected.fragile


@pytest.mark.filterwarnings("ignore:The sign of")
@pytest.mark.parametrize("host_cells", [0, 100])
def test_bootstrap_matches_refitting_by_hand(backend64, monkeypatch, host_cells):
    monkeypatch.setattr(thresholds, "HOST_BOOTSTRAP_CELLS", host_cells)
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
