"""Every public function works on a device that has no float64, as Apple's GPUs do not."""

import inspect

import array_api_strict as xp
import numpy as np
import pytest

import xmsa
from tests.cluster.plans import planned
from xmsa._arrays.core import is_array, to_host
from xmsa._distance.metrics import METRICS

DEVICE = xp.Device("no_float64")
RNG = np.random.default_rng(0)
X = (RNG.normal(size=(60, 2)) @ RNG.uniform(0.5, 1.5, size=(2, 6)) + RNG.normal(size=(60, 6)) + 3).astype(
    "float32"
)
Y = (X @ np.arange(1, 7) + RNG.normal(size=60)).astype("float32")
METHODS = ("single", "complete", "average", "weighted", "ward", "centroid", "median")

JOBS = {
    "cdist": lambda x, y: [
        xmsa.cdist(x, x[:5, :], metric) for metric in METRICS if metric != "jensenshannon"
    ],
    "pdist": lambda x, y: [xmsa.pdist(x), xmsa.pdist(x, "minkowski", p=3, w=[1, 2, 3, 4, 5, 6])],
    "squareform": lambda x, y: [d := xmsa.squareform(xmsa.pdist(x)), xmsa.squareform(d)],
    "zscore": lambda x, y: [xmsa.zscore(x)],
    "minmax": lambda x, y: [xmsa.minmax(x)],
    "efficacy": lambda x, y: [xmsa.efficacy(x, kinds=["max", "min", 3, (2, 4), "max", "max"])],
    "scaler": lambda x, y: [(fit := xmsa.scaler(x)), fit.inverse_transform(fit.transform(x))],
    "moments": lambda x, y: [
        (m := xmsa.moments([x[:20, :], x[20:, :]])),
        m.cov,
        xmsa.moments(x, weights=abs(y)).corr,
    ],
    "linkage": lambda x, y: (
        [xmsa.linkage(x, method).heights for method in METHODS]
        + [
            (tree := xmsa.linkage(xmsa.pdist(x), metric="precomputed")),
            tree.cut(3),
            tree.leaf_order,
            tree.cophenetic(),
        ]
    ),
    "cluster_variables": lambda x, y: [xmsa.cluster_variables(x).heights],
    "choose_k": lambda x, y: [
        (k := xmsa.choose_k(x, tree := xmsa.linkage(x))),
        k.silhouette,
        k.davies_bouldin,
        tree.cophenetic_correlation(x),
    ],
    "silhouette": lambda x, y: [xmsa.silhouette(x, np.arange(60) % 3, per_row=True)],
    "pca": lambda x, y: [
        (fit := xmsa.pca(x, "parallel", whiten=True)),
        fit.loadings,
        fit.transform(x),
        fit.reconstruction_error(x),
        xmsa.pca(x[:4, :], 2).components,
    ],
    "composite": lambda x, y: [(c := xmsa.composite(x, 1, bootstrap=5)), c.scores, c.ranks],
    "factor": lambda x, y: [
        (fit := xmsa.factor(x, 1)),
        fit.transform(x),
        xmsa.factor(x, 1, method="ml").loadings,
    ],
    "rotate": lambda x, y: [xmsa.rotate(x[:8, :2], "promax").loadings],
    "kmo": lambda x, y: [xmsa.kmo(x).per_variable],
    "reliability": lambda x, y: [xmsa.reliability(x).alpha_if_deleted],
    "sphericity": lambda x, y: [xmsa.sphericity(x).chi_square],
    "lstsq": lambda x, y: [xmsa.lstsq(x, y, solver=solver).solution for solver in ("auto", "qr", "svd")],
    "ols": lambda x, y: [
        (fit := xmsa.ols(x, y)),
        fit.pvalues,
        fit.prediction_interval(x),
        fit.robust(x, y).stderr,
        fit.diagnostics(x, y).leverage,
    ],
    "ridge": lambda x, y: [
        xmsa.ridge(x, y).coef,
        (fit := xmsa.ridge(x, y, [0, 10])),
        fit.path.gcv,
        xmsa.ridge(x[:4, :], y[:4]).coef,
        xmsa.ridge(x, y, "gcv").rss,
    ],
    "pls": lambda x, y: [xmsa.pls(x, y, 2).predict(x), xmsa.pls(x, y).coef],
    "stepwise": lambda x, y: [xmsa.stepwise(x, y).predict(x)],
    "profile": lambda x, y: [xmsa.profile(x, xmsa.linkage(x).cut(3)).means],
    "neighbors": lambda x, y: [(found := xmsa.neighbors(x, k=3)), found.distances],
    "pcr": lambda x, y: [(fit := xmsa.pcr(x, y)), fit.predict(x), xmsa.pcr(x, y, "cv").coef],
    "relative_l1_error": lambda x, y: [xmsa.relative_l1_error(y, y + 1)],
}


def placed(values):
    return xp.asarray(values, device=DEVICE)


def test_no_function_is_left_out():
    public = {name for name, value in vars(xmsa).items() if inspect.isfunction(value) and name[0] != "_"}
    assert public - {"kernel_policy", "save", "load", "warm_up"} == set(JOBS)


@pytest.mark.parametrize("name", JOBS)
def test_results_agree_with_those_in_float64(name):
    expected = JOBS[name](X.astype(float), Y.astype(float))
    for ours, theirs in zip(JOBS[name](placed(X), placed(Y)), expected, strict=True):
        if hasattr(ours, "summary"):
            assert ours.summary().heading == theirs.summary().heading
            continue
        if is_array(ours):
            assert ours.device == DEVICE
            ours = to_host(ours)
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4 * np.max(np.abs(theirs)))


@pytest.mark.parametrize("method", METHODS)
def test_trees_without_a_matrix(method):
    expected = xmsa.linkage(X.astype(float), method).to_scipy()
    np.testing.assert_allclose(planned(matrix_clusters=0)(placed(X), method).to_scipy(), expected, rtol=1e-5)
