"""Clustered and HAC errors and linear hypotheses, against their definitions."""

import numpy as np
import pytest

import xmsa
from tests.formulas.tables import payroll
from xmsa._runtime.tiles import holding_tile_size

N = 60
GROUPS = np.arange(N) * 7 % 11


def sample():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(N, 3)) + [0, 5, -3]  # noqa: RUF005
    weights = rng.uniform(0.5, 2, N) * (GROUPS != 3)
    return x, x[:, :2] + rng.normal(size=(N, 2)), weights


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("lags", [None, 0, 9, 53])
def test_sandwiches_follow_their_definitions(backend, lags, intercept):
    x, y, weights = sample()
    given = backend.array(x), backend.array(y)
    options = {"kind": "cluster", "groups": GROUPS} if lags is None else {"kind": "HAC", "lags": lags}
    fit = xmsa.ols(*given, weights=backend.array(weights), intercept=intercept)
    with holding_tile_size(256):
        fit = fit.robust(*given, weights=backend.array(weights), **options)

    kept = weights > 0
    design = (np.c_[np.ones(N), x] if intercept else x)[kept] * np.sqrt(weights[kept, None])
    (n, k), inverse, y = design.shape, np.linalg.pinv(design), y[kept] * np.sqrt(weights[kept, None])
    if lags is None:
        factors = np.equal.outer(GROUPS[kept], GROUPS[kept]) * 10 / 9 * (n - 1) / (n - k)
    else:
        factors = np.maximum(1 - abs(np.subtract.outer(range(n), range(n))) / (lags + 1), 0) * n / (n - k)
    cov = np.array([inverse @ (factors * np.outer(e, e)) @ inverse.T for e in (y - design @ inverse @ y).T])
    backend.assert_close(fit.cov_params, cov, rtol=backend.pick(1e-9, 1e-3), atol=backend.pick(0, 1e-6))
    assert fit.df_inference == (9 if lags is None else n - k)
    slopes = (inverse @ y)[-3:].T
    f = [b @ np.linalg.solve(v[-3:, -3:], b) / 3 for b, v in zip(slopes, cov, strict=True)]
    test = fit.wald_test(["x0", "x1", "x2"])
    for found in (fit.fvalue, test.fvalue, fit.anova().fvalues[0, :]):
        backend.assert_close(found, f, rtol=backend.pick(1e-9, 1e-3))
    backend.assert_close(test.pvalue, backend.host(fit.f_pvalue), rtol=1e-4, atol=1e-30)
    backend.assert_close(fit.term_tests().pvalues, backend.host(fit.pvalues)[-3:], rtol=1e-4, atol=1e-30)


def test_repeated_rows_share_their_cluster():
    x, y, _ = sample()
    counts = 1 + np.arange(N) % 3
    fit = xmsa.ols(xmsa.moments(np.c_[x, y[:, 0]], weights=counts))
    rows = np.repeat(x, counts, axis=0), np.repeat(y[:, 0], counts)
    expected = xmsa.ols(*rows).robust(*rows, "cluster", groups=np.repeat(GROUPS, counts))
    np.testing.assert_allclose(
        fit.robust(x, y[:, 0], "cluster", weights=counts, groups=GROUPS).stderr, expected.stderr
    )
    with pytest.raises(xmsa.InputError, match="no order"):
        fit.robust(x, y[:, 0], "HAC", weights=counts, lags=1)


def test_few_clusters_cannot_test_many_slopes():
    x, y, _ = sample()
    fit = xmsa.ols(x, y[:, 0]).robust(x, y[:, 0], "cluster", groups=["a", 2, "c"] * 20)
    assert np.isnan(fit.fvalue)
    assert np.isfinite(fit.wald_test(["x0", "x1"]).fvalue)
    assert "3 clusters, so 2 degrees of freedom" in fit.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "cluster"}, "go together"),
        ({"groups": "firm"}, "go together"),
        ({"kind": "HAC"}, "go together"),
        ({"kind": "HAC", "lags": 72}, "from 0 to 71"),
        ({"kind": "cluster", "groups": "one"}, "'one' has only one cluster"),
        ({"kind": "cluster", "groups": "union"}, "missing value in row 2"),
        ({"kind": "cluster", "groups": "firms"}, "no column 'firms'"),
        ({"kind": "cluster", "groups": [1, 2]}, "each of the 72 rows"),
    ],
)
def test_bad_options(options, message):
    frame = payroll().assign(one=1)
    fit = xmsa.ols(frame[["grade", "years", "pay"]], "pay")
    with pytest.raises((xmsa.InputError, xmsa.InputTypeError), match=message):
        fit.robust(frame, **options)


def test_a_column_may_be_called_cluster():
    frame = payroll().rename(columns={"firm": "cluster"})
    fit = xmsa.ols(frame[["years", "pay"]], "pay")
    assert fit.robust(frame, "cluster", groups="cluster").n_clusters == frame.cluster.nunique()


def test_hypotheses_by_name_and_bad_ones():
    frame = payroll()
    with pytest.warns(xmsa.StatisticalWarning):
        fit = xmsa.ols(frame[["grade", "years", "pay"]].assign(again=frame.years), "pay")
    by_name = fit.wald_test(type(frame)({"grade[T.c]": [-1], "grade[T.b]": [1]}), 2)
    r = np.array([0, 1, -1, 0])
    np.testing.assert_allclose(
        by_name.fvalue, (r @ fit.params[:4] - 2) ** 2 / (r @ fit.cov_params[:4, :4] @ r)
    )
    for arguments, message in [
        (["again"], "do not determine"),
        (["grade"], "unknown column"),
        ([[0, 1, 0]], "5 params, intercept first"),
        ([[[0, 1, 0, 0, 0], [0, 2, 0, 0, 0]]], "combination"),
        (["years", [1, 2]], "q has shape"),
    ]:
        with pytest.raises(xmsa.InputError, match=message):
            fit.wald_test(*arguments)


def test_frames_of_results():
    frame = payroll()[["grade", "years", "pay", "size"]]
    fit = xmsa.ols(frame, ["pay", "size"])
    table = fit.to_frame()
    assert table.index.tolist() == ["Intercept", *fit.columns] * 2
    np.testing.assert_array_equal(table[table.Response == "size"]["Std. error"], fit.stderr[:, 1])
    np.testing.assert_array_equal(fit.term_tests().to_frame().F, fit.term_tests().fvalues.T.ravel())
    np.testing.assert_array_equal(fit.wald_test("years").to_frame().p, fit.wald_test("years").pvalue)
    x = frame[["years", "size"]]
    ridge = xmsa.ridge(x, frame.pay)
    assert ridge.to_frame().Coefficient.to_dict() == dict(zip(["Intercept", *x], ridge.params, strict=True))


def test_gradients_flow_through_the_tests():
    torch = pytest.importorskip("torch")
    x, y, _ = sample()

    def statistics(x):
        fit = xmsa.ols(x, target := torch.tensor(y[:12, 0]))
        clustered = fit.robust(x, target, "cluster", groups=np.arange(12) % 5)
        return clustered.term_tests().pvalues, fit.robust(x, target, "HAC", lags=2).wald_test("x1").fvalue

    assert torch.autograd.gradcheck(statistics, torch.tensor(x[:12, :2], requires_grad=True), fast_mode=True)
