"""Dropping incomplete rows from regressions."""

import numpy as np
import pytest

import xmsa
from tests.formulas.tables import payroll

GAPS = [0, 7, 8, 29]


def sample():
    rng = np.random.default_rng(5)
    x, weights = rng.normal(size=(30, 3)), rng.uniform(0.5, 2, 30)
    y = x.sum(axis=1) + rng.normal(size=30)
    x[0, 1] = x[29, 0] = y[7] = y[29] = weights[8] = np.nan
    return x, y, weights


def test_rows_line_up_with_the_input(backend):
    x, y, weights = sample()
    kept = np.delete(np.arange(30), GAPS)
    given = [backend.array(a) for a in (x, y, weights)]
    fit = xmsa.ols(*given[:2], weights=given[2], missing="drop")
    assert (backend.host(fit.dropped).tolist(), fit.n_dropped, fit.n) == (GAPS, 4, 26)
    assert "4 incomplete row(s) dropped" in fit.summary()
    design, root = np.c_[np.ones(30), x], np.sqrt(weights[kept])
    params = np.linalg.lstsq(design[kept] * root[:, None], y[kept] * root)[0]
    tolerance = backend.pick(1e-10, 1e-5)
    backend.assert_close(fit.params, params, atol=tolerance)
    backend.assert_close(fit.predict(given[0]), design @ params, atol=tolerance)
    assert np.isnan(backend.host(fit.confidence_interval(given[0]))).all(axis=1).nonzero()[0].tolist() == [
        0,
        29,
    ]
    residuals = np.where(np.isnan(weights), np.nan, y - design @ params)
    backend.assert_close(fit.diagnostics(*given[:2], weights=given[2]).residuals, residuals, atol=tolerance)

    groups = np.where(np.arange(30) == 7, np.nan, np.arange(30) % 7)
    complete = [backend.array(a[kept]) for a in (x, y, weights)]
    for kind, ours, theirs in [
        ("cluster", {"groups": groups}, {"groups": groups[kept]}),
        ("HAC", {"lags": 2}, {"lags": 2}),
    ]:
        expected = xmsa.ols(*complete[:2], weights=complete[2]).robust(
            *complete[:2], kind, weights=complete[2], **theirs
        )
        for rows, options in ((given, ours), (complete, theirs)):
            robust = fit.robust(*rows[:2], kind, weights=rows[2], **options)
            backend.assert_close(robust.stderr, backend.host(expected.stderr))


def test_batches_and_lstsq_drop_the_same_rows(backend64):
    x, y, _ = sample()
    kept = np.isfinite(x.sum(axis=1) + y)
    expected = np.linalg.lstsq(x[kept], y[kept])[0]
    pairs = [(backend64.array(x[rows]), backend64.array(y[rows])) for rows in (slice(1), slice(1, None))]
    fit = xmsa.ols(pairs, intercept=False, missing="drop")
    solution = xmsa.lstsq(backend64.array(x), backend64.array(y), missing="drop")
    for result, values in ((fit, fit.coef), (solution, solution.solution)):
        backend64.assert_close(values, expected)
        assert backend64.host(result.dropped).tolist() == [0, 7, 29]
        assert "3 incomplete" in result.summary()


@pytest.mark.parametrize("method", [xmsa.ols, xmsa.lstsq])
def test_errors_name_the_keyword_the_column_and_the_row_of_the_input(method):
    x, y, _ = sample()
    with pytest.raises(xmsa.InputError, match="missing='drop'"):
        method(x, y)
    with pytest.raises(xmsa.InputError, match="Unknown missing"):
        method(x, y, missing="pairwise")
    with pytest.raises(xmsa.InputError, match=r"Column 3 of . has no values"):
        method(np.c_[x, np.full(30, np.nan)], y, missing="drop")
    x[20, 2] = np.inf
    with pytest.raises(xmsa.InputError, match="infinity in row 20"):
        method(x, y, missing="drop")


def test_moments_must_have_whole_rows():
    x, y, _ = sample()
    table = np.c_[x, y]
    fit = xmsa.ols(xmsa.moments(table, missing="drop"))
    assert fit.dropped.tolist() == [0, 7, 29]
    np.testing.assert_allclose(fit.robust(x, y).stderr, xmsa.ols(x, y, missing="drop").robust(x, y).stderr)
    with pytest.raises(xmsa.InputError, match="Pairwise Moments"):
        xmsa.ols(xmsa.moments(table, missing="pairwise"))


def test_a_fit_to_complete_data_remembers_the_keyword():
    x, y, _ = sample()
    fit = xmsa.ols(x[9:29], y[9:29], missing="drop")
    assert (fit.dropped, fit.n_dropped) == (None, 0)
    assert np.isnan(fit.predict(x[:2])).tolist() == [True, False]
    with pytest.raises(xmsa.InputError, match="NaN"):
        xmsa.ols(x[9:29], y[9:29]).predict(x[:2])


def test_the_coding_is_that_of_the_complete_rows():
    pytest.importorskip("formulaic")
    frame = payroll()
    frame.loc[2, "grade"] = "only here"
    frame.loc[2, ["pay", "bonus"]] = np.nan, 1.0
    formula = "pay ~ grade + center(years) + poly(bonus, 2)"
    fit = xmsa.ols(formula, data=frame, missing="drop")
    complete = xmsa.ols(formula, data=frame.drop(index=[2, 39]))
    assert fit.dropped.tolist() == [2, 39]
    np.testing.assert_allclose(fit.params, complete.params)
    assert fit.diagnostics(frame).to_frame().Fitted.isna().to_numpy().nonzero()[0].tolist() == [2, 39]
    assert np.isnan(fit.predict(frame[39:40])).all()
    apart = xmsa.ols(frame[["grade", "years"]], frame.pay, missing="drop")
    assert apart.columns == ("grade[T.b]", "grade[T.c]", "years")
    with pytest.raises(xmsa.InputError, match="Column 'bonus' of x has no values"):
        xmsa.ols(formula, data=frame.assign(bonus=np.nan), missing="drop")
