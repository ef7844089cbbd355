"""Factors of tables with missing values, and the scores of incomplete rows."""

import numpy as np
import pytest

import xmsa


def survey():
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(200, 2)) + 0.6 * generator.normal(size=(200, 1))
    return (np.repeat(factors, 4, axis=1) + generator.normal(size=(200, 8))) * np.arange(1, 9) + 10


def punctured(x):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.1, np.nan, x)


@pytest.mark.parametrize("call", [xmsa.factor, xmsa.kmo, xmsa.sphericity, xmsa.reliability])
def test_dropped_rows_are_recorded(backend, call):
    x = punctured(survey())
    gone = np.flatnonzero(np.isnan(x).any(axis=1))
    result = call(map(backend.array, np.split(x, 2)), missing="drop")
    assert backend.host(result.dropped).tolist() == gone.tolist()
    assert f"dropped: {len(gone)}" in result.summary()


def test_scores_line_up_and_follow_the_fit():
    x = punctured(survey())
    complete = ~np.isnan(x).any(axis=1)
    expected = np.full((200, 2), np.nan)
    plain = xmsa.factor(x[complete], 2)
    expected[complete] = plain.transform(x[complete])
    for fit in (xmsa.factor(x, 2, missing="drop"), xmsa.factor(xmsa.moments(x, missing="drop"), 2)):
        np.testing.assert_allclose(fit.transform(x), expected, atol=1e-12)
    for call in (xmsa.factor, plain.transform):
        with pytest.raises(xmsa.InputError, match="missing='drop'"):
            call(x)


@pytest.mark.parametrize("method", ["regression", "bartlett"])
def test_rows_are_scored_from_the_items_that_they_have(backend, method):
    fit = xmsa.factor(survey(), 2, method="ml", rotation="oblimin")
    rows = punctured(survey())[:30]
    rows[0, :], rows[1, 1:] = np.nan, np.nan
    model = fit.loadings @ fit.structure.T + np.diag(fit.uniquenesses)
    expected = np.full((30, 2), np.nan)
    for i, z in enumerate((rows - fit.mean) / fit.scale):
        there = ~np.isnan(z)
        if method == "regression" and there.any():
            expected[i] = z[there] @ np.linalg.solve(model[np.ix_(there, there)], fit.structure[there])
        elif there.sum() >= 2:
            noise = np.sqrt(fit.uniquenesses[there])
            expected[i] = np.linalg.lstsq(fit.loadings[there] / noise[:, None], z[there] / noise)[0]
    rows = backend.array(rows)
    scores = fit.to(rows).transform(rows, method, missing="pairwise")
    backend.assert_close(scores, expected, atol=backend.pick(1e-9, 1e-5))


@pytest.mark.parametrize("extraction", ["minres", "principal"])
def test_complete_rows_score_alike_beside_incomplete_ones(extraction):
    x = np.tile(survey(), (30, 1))
    fit, rows = xmsa.factor(x, 2, method=extraction), punctured(x)
    complete = ~np.isnan(rows).any(axis=1)
    scores, whole = fit.transform(rows, missing="pairwise"), fit.transform(x)
    np.testing.assert_allclose(scores[complete], whole[complete], atol=1e-12)
    assert np.std(scores - whole) < 0.25
    rows[7, 3] = np.inf
    with pytest.raises(xmsa.InputError, match="infinity in row 7, column 3"):
        fit.transform(rows, missing="pairwise")


def test_gaps_spoil_no_gradient():
    torch = pytest.importorskip("torch")
    fit = xmsa.factor(torch.tensor(survey()), 2)
    rows = torch.tensor(punctured(survey())[:9], requires_grad=True)
    scores = fit.transform(rows, missing="pairwise")
    scores.sum().backward()
    assert (rows.grad[rows.isnan()] == 0).all()
    torch.testing.assert_close((rows.grad * (rows - fit.mean).nan_to_num()).sum(dim=1), scores.sum(dim=1))


def test_pairwise_fits_from_any_source(backend):
    x = punctured(survey())
    expected = xmsa.factor(x, missing="pairwise")
    summary = xmsa.moments(map(backend.array, np.split(x, 4)), missing="pairwise")
    fit = xmsa.factor(summary)
    assert (fit.n_factors, fit.n, fit.missing) == (2, summary.effective_n, "pairwise")
    backend.assert_close(fit.scale, np.nanstd(x, axis=0, ddof=1))
    backend.assert_close(
        fit.transform(backend.array(x)), expected.transform(x), atol=backend.pick(1e-9, 1e-5)
    )
    complete = xmsa.factor(survey()[: fit.n], method="principal")
    components = xmsa.factor(summary, method="principal")
    backend.assert_close(components.thresholds, complete.thresholds)


def indefinite():
    """Correlations of eight items and their total, whose own were all rounded up."""
    z = survey() / np.arange(1, 9)
    r = np.corrcoef(np.c_[z, z.sum(axis=1)].T)
    r[8, :] = r[:, 8] = np.ceil(r[8, :] * 20) / 20
    assert np.linalg.eigvalsh(r)[0] < -1e-3
    return r


@pytest.mark.filterwarnings("ignore:Heywood")
@pytest.mark.parametrize("method", ["minres", "ml", "principal"])
def test_smoothed_correlations_are_factored_but_not_tested(backend, method):
    r = xmsa.Moments.from_matrix(backend.array(indefinite()), n=200)
    with pytest.warns(xmsa.StatisticalWarning, match="smoothed, which changed none by more than 0.0"):
        fit = xmsa.factor(r, 2, method=method)
    assert (fit.converged, fit.chi_square, fit.discrepancy) == (True, None, None)
    model = backend.host(fit.loadings) @ backend.host(fit.loadings).T
    assert np.abs(np.triu(indefinite() - model, 1)).max() < 0.2
    assert np.abs(backend.host(fit.regression_weights)).max() < 3


@pytest.mark.filterwarnings("ignore:Heywood", "ignore:.*smoothed")
def test_smoothing_leaves_alpha_alone_and_adequacy_undefined():
    r = xmsa.Moments.from_matrix(indefinite(), n=200)
    assert xmsa.reliability(r).alpha == pytest.approx(9 / 8 * (1 - 9 / indefinite().sum()), rel=1e-12)
    for call in (xmsa.kmo, xmsa.sphericity):
        with pytest.raises(xmsa.InputError, match="a smoothed one is singular"):
            call(r)


@pytest.mark.parametrize("call", [xmsa.factor, xmsa.kmo, xmsa.sphericity, xmsa.reliability])
def test_columns_with_too_little_in_common_are_named(call):
    x = survey()
    x[:100, 2], x[100:, 5] = np.nan, np.nan
    with pytest.raises(xmsa.InputError, match="2 and 5"):
        call(x, missing="pairwise")
    with pytest.raises(xmsa.InputError, match="Unknown missing"):
        call(survey(), missing="omit")
