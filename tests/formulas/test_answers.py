"""Formulas and their inference against R's lm, car, sandwich and lmtest, on every back end."""

import numpy as np
import pytest

import xmsa
from tests.formulas.tables import ANSWERS, LIBRARIES, payroll

FORMULAS = {
    "interaction": "pay ~ grade * years + log(size)",
    "weighted": "pay ~ grade * site + poly(years, 2)",
    "gaps": "log(pay) ~ union + bonus * grade + I(years ** 2)",
    "splines": "pay ~ C(grade, contr.sum) + bs(years, df=5) + scale(size)",
    "no_intercept": "pay ~ 0 + grade + site + grade:years",
}
OPTIONS = {"classical": None, "HC3": {}, "cluster": {"groups": "firm"}, "HAC": {"lags": 3}}


def fitted(case, frame):
    pytest.importorskip("formulaic")
    return xmsa.ols(FORMULAS[case], data=frame, weights="w" if case == "weighted" else None, missing="drop")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("case", FORMULAS)
def test_fits_and_new_rows(case, library):
    fit, expected = fitted(case, payroll(library)), ANSWERS[case]
    np.testing.assert_allclose(fit.params, expected["params"], rtol=1e-9)
    assert ([] if fit.dropped is None else fit.dropped.tolist()) == expected["dropped"]
    new = payroll(library, "new")
    np.testing.assert_allclose(np.c_[fit.predict(new), fit.confidence_interval(new)], expected["interval"])


@pytest.mark.parametrize("case", FORMULAS)
def test_inference(backend64, case, tmp_path):
    frame, expected, close = payroll(), ANSWERS[case], backend64.assert_close
    fit = fitted(case, frame).to(backend64.array([0.0]))
    tests, sequential = fit.term_tests(), fit.anova(sequential=True)
    assert list(tests.df) == expected["term_df"]
    close(tests.sum_squares, expected["term_squares"], rtol=1e-9)
    if fit.has_intercept:
        close(fit.gvif, expected["gvif"], rtol=1e-9)
        close(sequential.fvalues[:-2], expected["sequential_f"], rtol=1e-9)
        close(sequential.pvalues[:-2], expected["sequential_p"], rtol=1e-8)
    close(fit.predict(payroll(part="new")), np.array(expected["interval"])[:, 0])
    cooks = np.full(len(frame), np.nan)
    cooks[np.delete(np.arange(len(frame)), expected["dropped"])] = expected["cooks"]
    close(fit.diagnostics(frame).cooks_distance, cooks, rtol=1e-8)

    rows = np.eye(fit.params.shape[0])
    r = backend64.array(rows[1:3] + 0.5 * rows[2:4])
    for kind, options in OPTIONS.items():
        robust = fit if options is None else fit.robust(frame, kind, **options)
        xmsa.save(robust, tmp_path / "fit")
        robust = xmsa.load(tmp_path / "fit").to(r)
        tests, wald = robust.term_tests(), robust.wald_test(r, [1, -2])
        found = {"stderr": robust.stderr, "pvalues": robust.pvalues, "conf_int": robust.conf_int()}
        found |= {
            "term_f": tests.fvalues,
            "term_p": tests.pvalues,
            "wald_f": wald.fvalue,
            "wald_p": wald.pvalue,
        }
        for name, values in found.items():
            close(values, expected[kind][name], rtol=1e-8)


@pytest.mark.parametrize("min_norm", [False, True])
@pytest.mark.parametrize(
    ("case", "formula"),
    [("nested", "pay ~ grade + team + years"), ("empty_cell", "pay ~ years + grade * shift")],
)
def test_terms_with_aliased_columns(backend64, case, formula, min_norm):
    pytest.importorskip("formulaic")
    with pytest.warns(xmsa.StatisticalWarning, match="rank"):
        fit = xmsa.ols(formula, data=payroll(), min_norm=min_norm).to(backend64.array([0.0]))
    tests = fit.term_tests()
    assert list(tests.df) == ANSWERS[case]["df"]
    backend64.assert_close(tests.fvalues, np.array(ANSWERS[case]["fvalues"], float), rtol=1e-8)
    assert "Type II" in fit.summary()
    years = fit.terms.index("years")
    backend64.assert_close(fit.gvif[years], backend64.host(fit.vif)[fit.columns.index("years")])
