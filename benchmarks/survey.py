"""The main calls on shapes and seeds that nothing was tuned to, in every form that data comes in.

XMSA_BENCHMARK_SEED draws other shapes and data.
"""

import functools
import os
import warnings

import fastcluster
import numpy as np
import pandas as pd
import torch
from scipy.spatial import distance
from sklearn import datasets, decomposition, linear_model, metrics, preprocessing
from sklearn.pipeline import make_pipeline

import xmsa

from .harness import Case, Contest, run

SEED = int(os.environ.get("XMSA_BENCHMARK_SEED", "2027"))
FORMS = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "Fortran": np.asfortranarray,
    "tensor": lambda x: torch.from_numpy(x.astype(np.float32)),
    "frame": lambda x: pd.DataFrame(x).add_prefix("v"),
}


@functools.lru_cache(maxsize=1)
def table(shape):
    """Skewed columns in mixed units, from a few factors and unequal groups; or the digits."""
    if shape is None:
        x, y = datasets.load_digits(return_X_y=True)
        return np.ascontiguousarray(x[:, x.std(axis=0) > 0]), y.astype(float)
    (n, p), rng = shape, np.random.default_rng([SEED, *shape])
    latent = rng.normal(size=(n, 3)) + 2 * rng.normal(size=(64, 3))[rng.geometric(0.2, n) % 64]
    x = rng.standard_exponential((n, p))
    x += latent @ rng.normal(size=(3, p))
    x *= rng.lognormal(0, 0.4, p)
    return x, x[:, :3].sum(axis=1) + rng.normal(size=n)


def plain(x):
    return x.numpy() if isinstance(x, torch.Tensor) else x


def agree(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    tolerance = 5e-3 if ours.dtype == np.float32 else 1e-6
    np.testing.assert_allclose(ours[:999], theirs[:999], atol=tolerance * np.abs(theirs[:999]).max())


def linkage(method):
    def contest(x, _):
        peers = {"fastcluster": lambda: fastcluster.linkage(plain(x), method)}
        if method in ("single", "ward"):
            peers["fastcluster (vector)"] = lambda: fastcluster.linkage_vector(plain(x), method)

        def check(tree, z):  # The digits have ties, which the two break differently.
            np.testing.assert_allclose(float(tree.heights.sum()), z[:, 2].sum(), rtol=1e-3)

        return Contest(lambda: xmsa.linkage(x, method), peers, check)

    return contest


def pdist(metric, power):
    def contest(x, _):
        tensor = torch.from_numpy(np.array(plain(x), order="C"))
        peers = {
            "SciPy": lambda: distance.pdist(plain(x), metric),
            "torch": lambda: torch.pdist(tensor, power),
        }
        return Contest(lambda: xmsa.pdist(x, metric), peers, agree)

    return contest


def silhouette(x, y):
    labels = np.digitize(plain(y), np.quantile(plain(y), [0.2, 0.5, 0.9]))
    peers = {"scikit-learn": lambda: [metrics.silhouette_score(plain(x), labels)]}
    return Contest(lambda: xmsa.silhouette(x, labels)[None], peers, agree)


def against(ours, model, theirs):
    """`ours` of x and y, against `theirs` of a fitted scikit-learn model and x."""

    def contest(x, y):
        peers = {"scikit-learn": lambda: theirs(model().fit(plain(x), plain(y)), plain(x))}
        return Contest(lambda: ours(x, y), peers, agree)

    return contest


def pipeline(*steps):
    return lambda: make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(3, random_state=0), *steps)


def transformed(model, x):
    return model.transform(x)


def coefficients(model, _):
    return model.coef_


PAIRWISE = {
    **{f"linkage {method}": linkage(method) for method in ("single", "average", "ward")},
    "pdist euclidean": pdist("euclidean", 2),
    "pdist cityblock": pdist("cityblock", 1),
    "silhouette": silhouette,
}
LINEAR = {
    "zscore": against(lambda x, _: xmsa.zscore(x, correction=0), preprocessing.StandardScaler, transformed),
    "minmax": against(lambda x, _: xmsa.minmax(x), preprocessing.MinMaxScaler, transformed),
    "pca": against(
        lambda x, _: xmsa.pca(x, 3).eigenvalues[:3],
        lambda: decomposition.PCA(3, random_state=0),
        lambda model, _: model.explained_variance_,
    ),
    "ols": against(
        lambda x, y: xmsa.ols(x, y, min_norm=True).coef, linear_model.LinearRegression, coefficients
    ),
    "ridge": against(lambda x, y: xmsa.ridge(x, y).coef, linear_model.Ridge, coefficients),
    "pcr": against(
        lambda x, y: xmsa.pcr(x, y, 3).predict(x),
        pipeline(linear_model.LinearRegression()),
        lambda model, x: model.predict(x),
    ),
}


def cases(jobs, usual, wide, rng):
    """Tiny, usual, ten times the usual work, wide and real data; the usual size in every form."""
    power = 0.5 if jobs is PAIRWISE else 1
    n, p = (int(size * rng.uniform(0.8, 1.25)) for size in usual)
    shapes = {
        "tiny": (int(rng.integers(30, 60)), int(rng.integers(4, 9))),
        "usual": (n, p),
        "tenfold": (int(n * 10**power), p),
        "wide": tuple(int(size * rng.uniform(0.8, 1.25)) for size in wide),
        "digits": None,
    }

    def build(job, shape, form):
        x, y = table(shape)
        return job(FORMS[form](x), FORMS[form](y) if form in ("float32", "tensor") else y)

    for size, shape in shapes.items():
        label = size if shape is None else f"{size} {shape[0]:,} x {shape[1]:,}"
        for form in FORMS if size == "usual" else ["float64"]:
            for name, job in jobs.items():
                yield Case(f"{name}, {label} {form}", functools.partial(build, job, shape, form))


_rng = np.random.default_rng(SEED)
CASES = [*cases(PAIRWISE, (4500, 24), (400, 3000), _rng), *cases(LINEAR, (120_000, 45), (300, 6000), _rng)]

if __name__ == "__main__":
    warnings.simplefilter("ignore", xmsa.StatisticalWarning)
    run(CASES)
