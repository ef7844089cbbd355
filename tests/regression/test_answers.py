"""Regression against R's answers for generated data, which answers.R writes."""

import json
from pathlib import Path

import numpy as np
import pytest

import xmsa

R = json.loads(Path(__file__).with_name("answers.json").read_text("ascii"))


def check(backend, found, expected):
    atol = backend.pick(0, 2e-5 * np.abs(expected).max())  # Rounding x to float32 moves small entries most.
    np.testing.assert_allclose(found, expected, rtol=backend.pick(1e-9, 2e-4), atol=atol)


def check_members(backend, result, expected, where=...):
    for name, values in expected.items():
        assert getattr(result, name).dtype == backend.dtype
        check(backend, backend.host(getattr(result, name))[where], values)


def table(backend, name, model):
    x = np.array(R[name])
    return backend.array(np.insert(x, 2, x[:, 0] + x[:, 1], axis=1) if model == "aliased" else x)


@pytest.mark.filterwarnings("ignore:The design has rank 5, not 6")
@pytest.mark.parametrize("model", R["ols"])
def test_least_squares(backend, model):
    x, y, expected = table(backend, "x", model), backend.array(R["y"]), R["ols"][model]
    weights = backend.array(R["weights"]) if model in ("weighted", "aliased") else None
    fit = xmsa.ols(x, y, weights=weights, intercept=model != "origin")
    assert backend.host(fit.aliased).tolist() == expected["aliased"]
    assert all(getattr(fit, name) == expected[name] for name in ("rank", "df_model", "df_resid"))
    kept = ~np.array(expected["aliased"])
    check_members(backend, fit, expected["coefficients"], kept)
    check_members(backend, fit, expected["figures"])
    check(backend, backend.host(fit.conf_int(level=0.9))[kept], expected["conf_int"])
    check(backend, backend.host(fit.cov_params)[kept][:, kept], expected["cov_params"])
    if expected["vif"] is not None:
        check(backend, backend.host(fit.vif), expected["vif"])

    anova = fit.anova(sequential=True)
    for name, values in expected["anova"].items():
        check_members(backend, anova, {name: values}, slice(len(values)))
    check_members(backend, fit.diagnostics(x, y, weights=weights), expected["diagnostics"])

    new = table(backend, "new", model)
    check(backend, backend.host(fit.confidence_interval(new, level=0.9)), expected["confidence"])
    bounds = fit.prediction_interval(new, level=0.9, weights=R["new_weights"])
    check(backend, backend.host(bounds), expected["prediction"])

    for kind, answers in expected["robust"].items():
        robust = fit.robust(x, y, kind, weights=weights)
        check_members(backend, robust, {"stderr": answers["stderr"]}, kept)
        check_members(backend, robust, {"fvalue": answers["fvalue"]})


@pytest.mark.parametrize("scaling", R["pcr"])
def test_principal_component_regression(backend, scaling):
    x, y, expected = backend.array(R["x"]), backend.array(R["y"]), R["pcr"][scaling]
    fit = xmsa.pcr(x, y, "cv", standardize=scaling == "standardized", folds=5)
    check_members(backend, fit.path, expected)
    best = np.argmin(expected["press"])
    assert fit.n_components == best + 1
    check_members(backend, fit, {name: expected[name][best] for name in ("coef", "intercept", "rss")})


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize("scaling", R["ridge"])
def test_ridge(backend, scaling):
    x, y, weights = (backend.array(R[name]) for name in ("x", "y", "weights"))
    expected = R["ridge"][scaling]
    fit = xmsa.ridge(x, y, R["alphas"], weights=weights, standardize=scaling == "standardized")
    check_members(backend, fit.path, expected)
    best = np.argmin(expected["gcv"])
    assert fit.alpha == R["alphas"][best]
    check_members(backend, fit, {name: values[best] for name, values in expected.items()})
