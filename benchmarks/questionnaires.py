"""Questionnaires with missing answers, beside pandas, statsmodels and NumPy."""

import functools

import numpy as np
import pandas as pd
from statsmodels.multivariate.factor import Factor

import xmsa

from .decomposition import close, table
from .harness import Case, Contest, run


def answers(n, p, k):
    """`table`, with 5% of its values missing."""
    return np.where(np.random.default_rng(0).random((n, p)) < 0.05, np.nan, table(n, p, k))


def consistency(n, p):
    frame = pd.DataFrame(answers(n, p, 1))

    def by_pandas():
        cov = frame.cov().to_numpy()
        return p / (p - 1) * (1 - np.trace(cov) / cov.sum())

    return Contest(lambda: xmsa.reliability(frame, missing="pairwise").alpha, {"pandas": by_pandas}, close)


def factoring_pairs(n, p, k):
    frame = pd.DataFrame(answers(n, p, k))

    def by_statsmodels():
        fit = Factor(corr=frame.corr().to_numpy(), n_factor=k, method="pa").fit()
        fit.rotate("varimax")
        return fit.uniqueness

    return Contest(
        lambda: xmsa.factor(frame, k, missing="pairwise").uniquenesses,
        {"pandas and statsmodels": by_statsmodels},
        functools.partial(close, tolerance=1e-3),
    )


def scoring_gaps(n, p, k):
    x = answers(n, p, k)
    fit = xmsa.factor(table(n, p, k), k, method="ml")
    weighted = fit.loadings / fit.uniquenesses[:, None]
    products = (weighted[:, :, None] * fit.loadings[:, None, :]).reshape(p, -1)

    def by_numpy():
        z = (x - fit.mean) / fit.scale
        present = ~np.isnan(z)
        precision = (present @ products).reshape(n, k, k) + np.eye(k)
        return np.linalg.solve(precision, (np.where(present, z, 0) @ weighted)[..., None])[..., 0]

    return Contest(lambda: fit.transform(x, missing="pairwise"), {"NumPy": by_numpy}, close)


CASES = [
    Case("reliability, 200,000 x 20, 5% gaps", functools.partial(consistency, 200_000, 20)),
    Case("factor, pairwise, 2,800 x 25, k = 5, 5% gaps", functools.partial(factoring_pairs, 2800, 25, 5)),
    Case(
        "factor, pairwise, 100,000 x 50, k = 5, 5% gaps", functools.partial(factoring_pairs, 100_000, 50, 5)
    ),
    Case("Factors.transform, 200,000 x 25, k = 5, 5% gaps", functools.partial(scoring_gaps, 200_000, 25, 5)),
]

if __name__ == "__main__":
    run(CASES)
