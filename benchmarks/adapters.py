"""The estimators, the PyTorch modules and saving, beside their peers and the functions that they wrap.

In the cases named "overhead", the peer is the bare function, and the target is to take under 10% longer.
"""

import functools
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn import cluster, decomposition, linear_model, preprocessing
from sklearn.pipeline import make_pipeline

import xmsa
from benchmarks.data import clustered, embeddings
from benchmarks.harness import Case, Contest, run
from xmsa import estimators as ours
from xmsa import nn


@functools.lru_cache(maxsize=1)
def regression(n=300_000, p=60, dtype="float64"):
    rng = np.random.default_rng(7)
    x = rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)) + rng.normal(size=(n, p))
    return x.astype(dtype), (x @ rng.normal(size=p) + 5 * rng.normal(size=n)).astype(dtype)


def agree(tolerance, view=lambda answer: answer):
    def check(mine, theirs):
        mine, theirs = np.asarray(view(mine)), np.asarray(view(theirs))
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())

    return check


def output(model, x):
    return (model.predict if hasattr(model, "predict") else model.transform)(x)


def their_pcr():
    return make_pipeline(
        preprocessing.StandardScaler(), decomposition.PCA(5), linear_model.LinearRegression()
    )


#: For each estimator: its parameters, the function that it wraps, and scikit-learn's nearest.
ESTIMATORS = {
    "StandardScaler": ({}, lambda x, y: xmsa.scaler(x, correction=0), preprocessing.StandardScaler),
    "MinMaxScaler": ({}, lambda x, y: xmsa.scaler(x, "minmax"), preprocessing.MinMaxScaler),
    "EfficacyScaler": (
        {},
        lambda x, y: xmsa.scaler(x, "efficacy"),
        lambda: preprocessing.MinMaxScaler((60, 100)),
    ),
    "PCA": ({"n_components": 5}, lambda x, y: xmsa.pca(x, 5), lambda: decomposition.PCA(5)),
    "LinearRegression": ({}, xmsa.ols, linear_model.LinearRegression),
    "Ridge": ({}, xmsa.ridge, linear_model.Ridge),
    "PCR": ({"n_components": 5}, lambda x, y: xmsa.pcr(x, y, 5), their_pcr),
}


def estimator(name, step, overhead, convert=np.asarray):
    (x, y), (options, function, peer) = regression(), ESTIMATORS[name]
    x, model = convert(x), getattr(ours, name)(**options)
    label, theirs = ("function", function) if overhead else ("scikit-learn", lambda x, y: peer().fit(x, y))
    if step == "fit":
        check = agree(1e-8, lambda fit: np.abs(output(fit, x[:100])))
        return Contest(lambda: model.fit(x, y), {label: lambda: theirs(x, y)}, check)
    mine, other = model.fit(x, y), theirs(x, y)
    return Contest(lambda: output(mine, x), {label: lambda: output(other, x)}, agree(1e-8, np.abs))


def frame(x):
    return pd.DataFrame(x).add_prefix("x")


def partial_fit(name, peer, attribute, tolerance, **options):
    batches = np.split(regression()[0], 60)

    def stream(model):
        return getattr(functools.reduce(type(model).partial_fit, batches, model), attribute)

    peers = {"scikit-learn": lambda: stream(peer(**options))}
    return Contest(lambda: stream(getattr(ours, name)(**options)), peers, agree(tolerance))


def factor_analysis(step, overhead=False):
    x = regression()[0] if overhead else regression()[0][:30_000]
    mine, theirs = ours.FactorAnalysis(5), decomposition.FactorAnalysis(5)
    if overhead:
        peers = {"function": lambda: xmsa.factor(x, 5, method="ml", rotation=None).uniquenesses}
        return Contest(lambda: mine.fit(x).result_.uniquenesses, peers, agree(1e-8))
    if step == "fit":
        check = agree(1e-4, lambda fit: fit.score(x[:1000]))
        return Contest(lambda: mine.fit(x), {"scikit-learn": lambda: theirs.fit(x)}, check)
    mine.fit(x[:3000]), theirs.fit(x[:3000])
    x = regression()[0]
    return Contest(
        lambda: mine.score_samples(x), {"scikit-learn": lambda: theirs.score_samples(x)}, agree(1e-2)
    )


def clustering(overhead):
    x = clustered(6000, 32)
    if overhead:
        peers = {"function": lambda: xmsa.linkage(x, "ward").cut(20)}
    else:
        peers = {"scikit-learn": lambda: cluster.AgglomerativeClustering(20).fit_predict(x)}
    check = agree(0, lambda labels: np.sort(np.bincount(labels)))
    return Contest(lambda: ours.AgglomerativeClustering(20).fit_predict(x), peers, check)


@functools.lru_cache(maxsize=1)
def tensors():
    x = torch.tensor(embeddings(50_000), dtype=torch.float32)
    return x, x[:, :10] + 0.1 * torch.randn(len(x), 10, generator=torch.Generator().manual_seed(0))


MODULES = {
    "Standardize": (lambda x, y: nn.Standardize().fit(x), lambda x, y: xmsa.scaler(x)),
    "PCA": (lambda x, y: nn.PCA(32).fit(x), lambda x, y: xmsa.pca(x, 32)),
    "Whiten": (lambda x, y: nn.Whiten().fit(x), lambda x, y: xmsa.pca(x, whiten="zca")),
    "LinearProbe": (lambda x, y: nn.LinearProbe().fit(x, y), xmsa.ridge),
}


def module(name, step):
    (x, y), (mine, function) = tensors(), MODULES[name]
    if step == "fit":
        check = agree(1e-4, lambda fit: fit(x[:100]) if callable(fit) else output(fit, x[:100]))
        return Contest(lambda: mine(x, y), {"function": lambda: function(x, y)}, check)
    layer, fit = mine(x, y), function(x, y)
    return Contest(lambda: layer(x), {"function": lambda: output(fit, x)}, agree(1e-4))


def training_step():
    x = tensors()[0][:4096].clone().requires_grad_()

    def plain(x):
        """In float64, as the covariances must be for the same accuracy."""
        centred = (x - x.mean(dim=0)).double()
        values, vectors = torch.linalg.eigh(centred.T @ centred / (len(x) - 1))
        return (centred @ ((vectors * values.rsqrt()) @ vectors.T)).float()

    def gradient(whiten):
        return torch.autograd.grad(whiten(x).pow(3).sum(), x)[0]

    return Contest(lambda: gradient(nn.whiten), {"torch eigh": lambda: gradient(plain)}, agree(1e-3))


def round_trip():
    fit, folder = xmsa.pca(embeddings(2000, 1000)), tempfile.TemporaryDirectory()

    def mine():
        xmsa.save(fit, path := Path(folder.name, "fit.npz"))
        return xmsa.load(path).components

    def pickled():
        (path := Path(folder.name, "fit.pickle")).write_bytes(pickle.dumps(fit))
        return pickle.loads(path.read_bytes()).components

    return Contest(mine, {"pickle (no checksum or fsync)": pickled}, agree(0))


def case(name, build, *arguments, **options):
    return Case(name, functools.partial(build, *arguments, **options), alike="overhead" not in name)


CASES = [
    *(
        case(f"{name}.{step}{', overhead' * overhead}, 300,000 x 60", estimator, name, step, overhead)
        for name in ESTIMATORS
        for step in ("fit", "predict" if name in ("LinearRegression", "Ridge", "PCR") else "transform")
        for overhead in (False, True)
    ),
    case("Ridge.fit, pandas, overhead, 300,000 x 60", estimator, "Ridge", "fit", True, frame),
    case("PCA.transform, pandas, overhead, 300,000 x 60", estimator, "PCA", "transform", True, frame),
    case(
        "StandardScaler.partial_fit, 60 batches",
        partial_fit,
        "StandardScaler",
        preprocessing.StandardScaler,
        "scale_",
        1e-9,
    ),
    case(
        "PCA.partial_fit, 60 batches",
        partial_fit,
        "PCA",
        decomposition.IncrementalPCA,
        "explained_variance_",
        1e-2,
        n_components=5,
    ),
    case("FactorAnalysis.fit, 30,000 x 60", factor_analysis, "fit"),
    case("FactorAnalysis.fit, overhead, 300,000 x 60", factor_analysis, "fit", True),
    case("FactorAnalysis.score_samples, 300,000 x 60", factor_analysis, "score"),
    case("AgglomerativeClustering, 6,000 x 32", clustering, False),
    case("AgglomerativeClustering, overhead, 6,000 x 32", clustering, True),
    *(
        case(f"nn.{name}.{step}, overhead, 50,000 x 384 float32", module, name, step)
        for name in MODULES
        for step in ("fit", "forward")
    ),
    case("nn.whiten, forward and backward, 4,096 x 384 float32", training_step),
    case("save and load, PCA of 1,000 columns", round_trip),
]

if __name__ == "__main__":
    run(CASES)
