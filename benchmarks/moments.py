"""Moments and scaling beside NumPy, SciPy, scikit-learn, torch, pandas and Dask."""

import functools

import numpy as np
import scipy.stats
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import xmsa
from benchmarks.harness import Case, Contest, run


@functools.lru_cache(maxsize=1)
def table(n, p, form="float64"):
    rng = np.random.default_rng(0)
    x = rng.random((p, n)).T if form in ("Fortran", "pandas") else rng.random((n, p))
    x += rng.normal(size=p)
    if form == "torch":
        import torch

        return torch.from_numpy(x)
    if form == "pandas":
        import pandas as pd

        return pd.DataFrame(x, columns=[f"v{j}" for j in range(p)], copy=False)
    if form == "dead columns":
        x[:, ::8] = 0
    return x.astype("float32") if form == "float32" else x


def agree(ours, theirs):
    ours, theirs = np.asarray(ours)[:5000], np.asarray(theirs)[:5000]
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 if ours.dtype == np.float32 else 1e-9)


def covariance(x):
    """The second peer is what scikit-learn's PCA does: near the BLAS floor, but wrong for large means."""

    def uncentred():
        mean = x.mean(0)
        return (x.T @ x - len(x) * mean[:, None] * mean) / (len(x) - 1)

    if isinstance(x, np.ndarray):
        peers = {"np.cov": lambda: np.cov(x.T), "uncentred X'X": uncentred}
    else:
        peers = {"its own cov": lambda: x.cov() if hasattr(x, "columns") else x.T.cov()}
    return Contest(lambda: xmsa.moments(x).cov, peers, agree)


def weighted(x):
    weights = np.arange(len(x)) % 5
    peers = {"np.cov": lambda: np.cov(x.T, fweights=weights)}
    return Contest(lambda: xmsa.moments(x, weights=weights).cov, peers, agree)


def zscore(x):
    peers = {"StandardScaler": lambda: StandardScaler().fit_transform(x)}
    if isinstance(x, np.ndarray):
        peers["SciPy"] = lambda: scipy.stats.zscore(x)
    elif not hasattr(x, "columns"):
        peers["torch"] = lambda: (x - x.mean(0)) / x.std(0, correction=0)
    return Contest(lambda: xmsa.zscore(x, correction=0), peers, agree)


def minmax(x):
    return Contest(lambda: xmsa.minmax(x), {"MinMaxScaler": lambda: MinMaxScaler().fit_transform(x)}, agree)


def efficacy(x):
    kinds = ["max", "min", 0.5, (0.2, 0.4)] * (x.shape[1] // 4)

    def by_hand():
        merit = x.copy()
        merit[:, 1::4] *= -1
        merit[:, 2::4] = -np.abs(x[:, 2::4] - 0.5)
        merit[:, 3::4] = -np.abs(x[:, 3::4] - x[:, 3::4].clip(0.2, 0.4))
        best, worst = merit.max(0) * np.resize([1, 1, 0, 0], x.shape[1]), merit.min(0)
        return 60 + 40 * (merit - worst) / (best - worst)

    return Contest(lambda: xmsa.efficacy(x, kinds=kinds), {"NumPy": by_hand}, agree)


def applying(method):
    def build(x):
        ours, theirs = getattr(xmsa.scaler(x, correction=0), method), getattr(StandardScaler().fit(x), method)
        return Contest(lambda: ours(x), {"StandardScaler": lambda: theirs(x)}, agree)

    return build


def batches(x):
    parts = np.array_split(x, len(x) // 1000)

    def partial_fits():
        return functools.reduce(StandardScaler.partial_fit, parts, StandardScaler()).scale_

    return Contest(lambda: xmsa.scaler(iter(parts), correction=0).scale, {"partial_fit": partial_fits}, agree)


def lazy(x):
    import dask.array as da

    chunked = da.from_array(x, chunks=(len(x) // 16, -1), name=False)
    return Contest(lambda: xmsa.moments(chunked).cov, {"da.cov": lambda: da.cov(chunked.T).compute()}, agree)


def case(name, build, n, p, form="float64"):
    return Case(f"{name} {n:,} x {p:,} {form}", lambda: build(table(n, p, form)))


TALL, MIDDLE = (2_000_000, 20), (500_000, 128)
INPUTS = [
    *[(*shape, "float64") for shape in (TALL, MIDDLE, (100_000, 768), (50_000, 30), (100, 5))],
    *[(1_000_000, 40, form) for form in ("float32", "Fortran", "torch", "pandas")],
]
CASES = [
    *[
        case(name, build, n, p, form)
        for n, p, form in INPUTS
        for name, build in (("moments", covariance), ("zscore", zscore), ("minmax", minmax))
    ],
    case("zscore", zscore, 200, 20_000),
    case("minmax", minmax, 200, 20_000),
    case("moments", covariance, 500_000, 64, "dead columns"),
    case("weighted moments", weighted, 1_000_000, 20),
    case("efficacy", efficacy, 1_000_000, 20),
    case("Scaler.transform", applying("transform"), 1_000_000, 20),
    case("Scaler.inverse_transform", applying("inverse_transform"), 1_000_000, 20),
    case("scaler in batches of 1,000", batches, 1_000_000, 20),
    case("moments of a Dask array", lazy, 1_000_000, 20),
]

if __name__ == "__main__":
    run(CASES)
