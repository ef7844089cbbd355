"""Formulas, clustered errors and missing values beside statsmodels."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import xmsa

from .harness import Case, Contest, run

FORMULA = "pay ~ region + years + np.log(size)"


def payroll(n):
    """A 50-level factor held as text, two numbers, and 5,000 firms."""
    rng = np.random.default_rng(0)
    region, firm = rng.integers(50, size=n), rng.integers(5000, size=n)
    frame = pd.DataFrame({"years": rng.uniform(0, 40, n), "size": rng.lognormal(4, 1, n), "firm": firm})
    frame["region"] = np.array([f"region {j:02}" for j in range(50)])[region]
    frame["pay"] = 0.1 * region + frame.years + rng.normal(size=5000)[firm] + rng.normal(size=n)
    return frame


def same_errors(fit, theirs):
    np.testing.assert_allclose(fit.params, theirs.params, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(fit.stderr, theirs.bse, rtol=1e-7)


def clustered(n=1_000_000):
    frame = payroll(n)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": frame.firm}}
    return Contest(
        lambda: xmsa.ols(FORMULA, data=frame).robust(frame, "cluster", groups="firm"),
        {"statsmodels": lambda: smf.ols(FORMULA, frame).fit(**options)},
        same_errors,
    )


def autocorrelated(n=200_000):
    frame = payroll(n)
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": 12, "use_correction": True}}
    return Contest(
        lambda: xmsa.ols(FORMULA, data=frame).robust(frame, "HAC", lags=12),
        {"statsmodels": lambda: smf.ols(FORMULA, frame).fit(**options)},
        same_errors,
    )


def complete_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000_000, 20))
    y = x.sum(axis=1) + rng.normal(size=len(x))
    return Contest(
        lambda: xmsa.ols(x, y, missing="drop"),
        {"xmsa's default": lambda: xmsa.ols(x, y)},
        lambda fit, theirs: np.testing.assert_array_equal(fit.params, theirs.params),
    )


CASES = [
    Case("Formula with a 50-level factor and clustered errors, 1,000,000 rows", clustered),
    Case("Formula with a 50-level factor and HAC errors, 200,000 rows", autocorrelated),
    Case('ols with missing="drop" on complete data, 1,000,000 x 20', complete_data, alike=False),
]

if __name__ == "__main__":
    run(CASES)
