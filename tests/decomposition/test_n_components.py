"""The rules that choose a number of components or factors, and what they say when they cannot."""

import numpy as np
import pytest

import xmsa
from tests.hard_tables import in_turn
from xmsa._runtime import thresholds

NOISE = np.random.default_rng(0).normal(size=(300, 8))


def planted(generator, n, k, each, correlation):
    factors = generator.normal(size=(n, k)) + (correlation / (1 - correlation)) ** 0.5 * generator.normal(
        size=(n, 1)
    )
    common = np.repeat(factors * (1 - correlation) ** 0.5, each, axis=1)
    return common * generator.uniform(0.6, 1.4, k * each) + generator.normal(size=common.shape)


def test_a_component_of_noise_is_named(backend):
    x = backend.array(NOISE)
    with pytest.warns(xmsa.StatisticalWarning, match="No component passes.*may be noise"):
        fit = xmsa.pca(x, "parallel", standardize=True)
    assert fit.n_components == 1
    assert backend.host(fit.eigenvalues)[0] < backend.host(fit.thresholds)[0]
    with pytest.warns(xmsa.StatisticalWarning) as caught:
        xmsa.composite(x, "parallel")
    assert sum("No component passes" in str(warning.message) for warning in caught) == 1


@pytest.mark.filterwarnings("ignore:Heywood")
def test_a_factor_of_noise_is_named(backend):
    for method in in_turn(backend, ["minres", "principal"]):
        with pytest.warns(xmsa.StatisticalWarning, match="No factor passes"):
            fit = xmsa.factor(backend.array(NOISE), method=method)
        assert (fit.n_factors, fit.n_suggested) == (1, 0)
        assert "No factor passes" in fit.summary()


def test_kaisers_rule_says_when_it_keeps_all_of_a_wide_table(backend):
    x = backend.array(NOISE.T)
    with pytest.warns(xmsa.StatisticalWarning, match=r"keeps all 7 component\(s\) that 8 rows can have"):
        assert xmsa.pca(x, "kaiser").n_components == 7


def test_rules_and_shares_that_are_met_say_nothing(backend):
    assert xmsa.pca(backend.array(NOISE), 0.999).n_components == 8
    assert xmsa.pca(backend.array(NOISE), 0.001).n_components == 1
    assert xmsa.pca(backend.array(np.repeat(NOISE[:, :2], 3, axis=1)), "kaiser").n_components == 2


@pytest.mark.filterwarnings("ignore:Heywood")
def test_a_count_that_cannot_be_identified_is_named(backend):
    two_pairs = np.kron([[1, 0.3], [0.3, 1]], np.ones((2, 2))) * 0.7 + 0.3 * np.eye(4)
    for n in (None, 500):
        with pytest.warns(xmsa.StatisticalWarning, match="finds 2 factors, but 4 variables identify only 1"):
            fit = xmsa.factor(xmsa.Moments.from_matrix(backend.array(two_pairs), n=n))
        assert (fit.n_factors, fit.n_suggested) == (1, 2)


@pytest.mark.parametrize(
    ("path", "n", "factors", "components"),
    [
        ("harman74/harman74_cor.csv", 145, 4, 3),
        ("ability/ability_cov.csv", 112, 2, 1),
        ("bfi/bfi25.csv", 0, 6, 5),
    ],
)
def test_counts_match_psych(backend, reference, path, n, factors, components):
    """The counts of `fa.parallel` in psych 2.2.9."""
    table = backend.array(reference.table(path))
    x = xmsa.Moments.from_matrix(table, n=n) if n else table
    fit = xmsa.factor(x, rotation=None)
    assert fit.n_factors == fit.n_suggested == factors
    assert np.argmin(backend.host(fit.eigenvalues) > backend.host(fit.thresholds)) == factors
    assert xmsa.factor(x, method="principal", rotation=None).n_factors == components


def test_correlated_factors_are_not_merged(backend):
    x = backend.array(planted(np.random.default_rng(0), 300, 3, 4, 0.65))
    assert xmsa.factor(x).n_factors == 3
    assert xmsa.pca(x, "parallel", standardize=True).n_components < 3


@pytest.mark.parametrize("n", [300, 10**7])
def test_an_exact_model_gets_no_surplus_factor(n):
    loadings = np.array([0.9, 0.8, 0.7, 0.4, 0.3, 0])
    r = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    assert xmsa.factor(xmsa.Moments.from_matrix(r, n=n)).n_factors == 1


def test_weights_count_as_rows(backend64):
    x, counts = planted(np.random.default_rng(1), 100, 2, 4, 0.3), np.arange(100) % 4
    whole = xmsa.factor(np.repeat(x, counts, axis=0))
    fit = xmsa.factor(xmsa.moments(backend64.array(x), weights=counts.tolist()))
    backend64.assert_close(fit.thresholds, whole.thresholds, rtol=1e-8)
    assert fit.n == 150


def test_scree_says_whose_thresholds_it_draws():
    pytest.importorskip("matplotlib")
    x = planted(np.random.default_rng(0), 300, 3, 4, 0.65)
    fit = xmsa.factor(x)
    np.testing.assert_array_equal(xmsa.plot.scree(fit).lines[2].get_ydata(), fit.thresholds)
    legend = xmsa.plot.scree(xmsa.factor(x, 3)).get_legend()
    assert legend.get_texts()[1].get_text() == "Parallel analysis of components (95%)"


def test_single_draws_agree_with_batches(backend, monkeypatch):
    fit = xmsa.pca(backend.array(NOISE[:40, :4]))
    batched = backend.host(fit.parallel_thresholds())
    monkeypatch.setattr(thresholds, "PARALLEL_ANALYSIS_CELLS", 1)
    backend.assert_close(fit.parallel_thresholds(), batched, rtol=0.06)


def test_no_draw_reaches_the_jacobi_solver(stand_in, backend64, monkeypatch):
    fit = xmsa.pca(backend64.array(NOISE[:40, :4]))
    with stand_in.counting() as batched:
        fit.parallel_thresholds()
    monkeypatch.setattr(thresholds, "PARALLEL_ANALYSIS_CELLS", 1)
    with stand_in.counting() as single:
        fit.parallel_thresholds()
    assert not any("syev" in routine for routine in batched.routines)
    assert {routine for routine in single.routines if "syev" in routine} == {"xsyevd"}
