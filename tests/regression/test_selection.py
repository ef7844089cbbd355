"""The choice of a penalty or of a number of components."""

import functools
import pickle

import numpy as np
import pytest

import xmsa
from tests.hard_tables import in_turn

warns = functools.partial(pytest.warns, xmsa.StatisticalWarning)


def spectra(seed, p, n=50):
    """Training rows and a test set. The signal is in the first six of many weakening directions."""
    rng = np.random.default_rng(seed)
    scores, axes = rng.normal(size=(n + 200, p)), np.linalg.qr(rng.normal(size=(p, p)))[0]
    x = scores / np.arange(1, p + 1) ** 1.5 @ axes
    y = scores[:, :6].sum(axis=1) + 0.5 * rng.normal(size=n + 200)
    return x[:n], y[:n], x[n:], y[n:]


def rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2, axis=-1))


@functools.cache
def misleading_for_plain_gcv(p):
    """Data on which plain GCV does 1.5 times worse than leave-one-out, and the latter's error."""
    for seed in range(500):
        x, y, new_x, new_y = data = spectra(seed, p)
        u, d, vt = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
        u, d, vt = u[:, :49], d[:49], vt[:49]
        kept = d**2 / (d**2 + d[-1] ** 2 * np.logspace(-4, 10, 60)[:, None])
        effects = kept * (u.T @ y)
        residuals = y - y.mean() - effects @ u.T
        plain = rmse(residuals, 0) / (49 - kept.sum(axis=1))
        left_out = rmse(residuals / (49 / 50 - kept @ u.T**2), 0)
        errors = rmse((effects / d) @ vt @ (new_x - x.mean(axis=0)).T + y.mean(), new_y)
        if errors[np.argmin(plain)] > 1.5 * errors[np.argmin(left_out)]:
            return data, errors[np.argmin(left_out)]
    raise AssertionError


@pytest.mark.parametrize("cases", [[(48, "rows"), (49, "moments")], [(50, "batches"), (70, "rows")]])
def test_ridge_does_not_choose_to_interpolate(backend, cases):
    for p, source in in_turn(backend, cases):
        (x, y, new_x, new_y), left_out = misleading_for_plain_gcv(p)
        x_, y_ = backend.array(x), backend.array(y)
        data = {"rows": (x_, y_), "batches": ([(x_[:20, :], y_[:20]), (x_[20:, :], y_[20:])],)}.get(source)
        data = data or (xmsa.moments(backend.array(np.c_[x, y])),)
        fit = xmsa.ridge(*data, alpha="gcv")
        assert rmse(backend.host(fit.predict(backend.array(new_x))), new_y) < 1.2 * left_out
        assert "by corrected GCV" in fit.summary()


def test_repeated_rows_do_not_make_gcv_interpolate(backend):
    for repeats in in_turn(backend, ["rows", "weights"]):
        (x, y, new_x, new_y), left_out = misleading_for_plain_gcv(70)
        table = np.c_[x, y]
        if repeats == "rows":
            summary = xmsa.moments(backend.array(np.r_[table, table[:5]]))
        else:
            summary = xmsa.moments(backend.array(table), weights=[20] * 50)
        for fit in (xmsa.ridge(summary, alpha="gcv"), xmsa.pcr(summary, standardize=False)):
            assert rmse(backend.host(fit.predict(backend.array(new_x))), new_y) < 1.2 * left_out


@pytest.mark.filterwarnings("ignore:The best (fit|number)")
def test_cross_validation_holds_out_a_row_with_its_repeats(backend):
    x, y, _, _ = spectra(0, 20, 12)
    counts = 1 + np.arange(12) % 3
    repeated = (backend.array(np.repeat(a, counts, axis=0)) for a in (x, y))
    expected = xmsa.pcr(x, y, weights=counts, folds=2).path.press
    backend.assert_close(xmsa.pcr(*repeated, folds=2).path.press, expected, rtol=backend.pick(1e-9, 1e-4))


def test_folds_that_each_hold_one_period_do_not_decide(backend):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=30), np.eye(3)[np.arange(30) % 3, 1:]]
    y = x @ [1, 2, -3] + 0.1 * rng.normal(size=30)
    fit = xmsa.pcr(backend.array(x), backend.array(y), folds=3)
    backend.assert_close(fit.params, np.linalg.lstsq(np.c_[np.ones(30), x], y)[0], atol=backend.pick(0, 1e-5))
    assert "chosen by corrected GCV" in fit.summary()


def test_an_exact_response_in_few_directions_is_not_shrunk(backend):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 30))
    with warns(match="smallest of those tried"):
        backend.assert_close(xmsa.ridge(backend.array(x), backend.array(x[:, 0]), "gcv").r2, 1, rtol=1e-6)


def test_a_penalty_at_the_edge_of_its_range_says_so(backend):
    x, y = map(backend.array, spectra(0, 8)[:2])
    for alphas, edge in (([100, 10, 1000], "smallest"), ([1e-9, 1e-3, 0], "largest")):
        with warns(match=f"is the {edge} of those tried"):
            assert f"the {edge} tried" in xmsa.ridge(x, y, alphas).summary()
    assert xmsa.ridge(x, y, [0, 100]).alpha == 0
    assert "tried" not in xmsa.ridge(x, y, "gcv").summary()


def test_a_response_that_x_does_not_predict_says_so(backend):
    x, y = backend.array(np.arange(40) // 20), backend.array(np.tile([1, -1, -1, 1, 0], 8))
    with warns(match="largest of those tried"):
        xmsa.ridge(x, y, "gcv")
    with warns(match="worse than the mean"):
        xmsa.pcr(x, backend.array(np.r_[np.arange(20), -np.arange(20) + 19]), folds=2)
    with warns(match="worse than the mean"):
        xmsa.pcr(xmsa.moments(backend.xp.stack([x, y], axis=1)))


def test_a_count_at_the_edge_of_its_range_says_so(backend):
    x = np.random.default_rng(0).normal(size=(20, 12))
    x_, y = backend.array(x), backend.array(x @ np.arange(1, 13))
    assert "the most possible" in xmsa.pcr(x_, y, folds=3).summary()
    with warns(match="9, is the largest that so few rows can test"):
        xmsa.pcr(x_, y, folds=2)


def test_cross_validation_beats_a_share_of_the_variance():
    x, y, new_x, new_y = spectra(0, 70)
    chosen, by_share = (rmse(xmsa.pcr(x, y, rule).predict(new_x), new_y) for rule in ("cv", 0.85))
    assert chosen < 0.7 * by_share


def test_pcr_cross_validates_by_default(backend):
    x, y, _, _ = spectra(0, backend.pick(30, 12), 24)
    expected = xmsa.pcr(x, y, "cv", folds=3)
    x_, y_ = backend.array(x), backend.array(y)
    for data in in_turn(backend, [(x_, y_), (iter([(x_[:7, :], y_[:7]), (x_[7:, :], y_[7:])]),)]):
        fit = xmsa.pcr(*data, folds=3)
        assert fit.n_components == expected.n_components
        backend.assert_close(fit.path.press[:10], expected.path.press[:10], rtol=1e-4)


@pytest.mark.parametrize("p", [10, 70])
def test_pcr_chooses_by_corrected_gcv_from_moments(backend64, p):
    x, y, _, _ = spectra(0, p)
    left = np.linalg.svd((x - x.mean(axis=0)) / x.std(axis=0))[0][:, : min(p, 44)]
    rss = 50 * y.var() - np.cumsum((left.T @ y) ** 2)
    scores = 50 * rss / (48 - np.arange(1, len(rss) + 1)) ** 2
    fit = xmsa.pcr(xmsa.moments(backend64.array(np.c_[x, y])))
    backend64.assert_close(fit.path.gcv[: len(rss)], scores, rtol=1e-7)
    assert fit.n_components == 1 + np.argmin(scores)
    assert "chosen by corrected GCV" in fit.summary()


def test_pcr_with_too_little_to_choose_by():
    np.testing.assert_allclose(xmsa.pcr([[1], [3]], [2, 6]).params, [0, 2], atol=1e-14)
    assert xmsa.pcr(spectra(0, 6)[0], np.ones(50)).n_components == 1
    with pytest.raises(ValueError, match="Every column of x is constant"):
        xmsa.pcr(np.ones((20, 2)), np.arange(20))
    with pytest.raises(ValueError, match=r"number of observations.*Or pass n_components"):
        xmsa.pcr(xmsa.Moments.from_matrix([[1], [0.5, 1]]))
    with pytest.raises(TypeError, match="needs rows to hold out"):
        xmsa.pcr(xmsa.moments(spectra(0, 6)[0]), n_components="cv")


@pytest.mark.parametrize("n", [50, 200])
def test_the_estimator_cross_validates_by_default_even_in_parts(n):
    estimators = pytest.importorskip("xmsa.estimators")
    x, y, _, _ = spectra(0, 10, n)
    expected = xmsa.pcr(x, y, "cv")
    parts = estimators.PCR().fit(x[:33], y[:33]).partial_fit(x[33:40], y[33:40]).partial_fit(x[40:], y[40:])
    for model in (estimators.PCR().fit(x, y), pickle.loads(pickle.dumps(parts)), parts):
        np.testing.assert_allclose(model.result_.path.press, expected.path.press)
        np.testing.assert_allclose(model.coef_, expected.coef)
    more = pickle.loads(pickle.dumps(parts)).partial_fit(x, y)
    assert more.result_.n == 2 * n


def test_a_pickled_estimator_holds_no_row():
    estimators = pytest.importorskip("xmsa.estimators")
    x, y, _, _ = spectra(0, 6, 10)
    pickled = pickle.dumps(estimators.PCR().fit(x, x[:, 0] + y / 100))
    assert not any(row.tobytes() in pickled for row in x)


def test_one_more_component_is_taken_for_a_gain_of_one_percent(backend64):
    # Orthogonal columns and noise, with the second slope set so that it lowers the corrected GCV by 1%.
    n = 40
    first, second, noise = np.cos(np.pi * np.outer([1, 2, 3], np.arange(n) + 0.5) / n)
    slope = np.sqrt((n - 3) ** 2 / (n - 4) ** 2 / 0.99 - 1)
    table = np.c_[2 * first, second, first + slope * second + noise]
    fit = xmsa.pcr(xmsa.moments(backend64.array(table)), standardize=False)
    backend64.assert_close(fit.path.gcv[1] / fit.path.gcv[0], 0.99)
    assert fit.n_components == 2


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize(("p", "corrected"), [(20, False), (21, True)])
def test_gcv_is_corrected_beyond_two_columns_for_three_rows(p, corrected):
    x, y, _, _ = spectra(0, p, 30)
    assert (xmsa.ridge(x, y, [0.01, 1]).path.corrected_gcv is not None) == corrected
