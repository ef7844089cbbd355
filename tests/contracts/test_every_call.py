"""Rules that hold for every public function and everything that its result offers.

Half precision, autocast and TF32 do not lower the precision; a gradient is never dropped in silence; and any
kind of data frame is welcome, with its names.
"""

import contextlib
import dataclasses
import inspect
import re

import numpy as np
import pytest

import xmsa
from tests.members import offered
from xmsa._distance.metrics import METRICS
from xmsa._results.base import Result
from xmsa._runtime.kernels import kernel_policy

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

LINKAGES = ("single", "complete", "average", "weighted", "ward", "centroid", "median")
NAMES = ["north", "南", "east", "west", "up", "down"]
SIGNED = [metric for metric in METRICS if metric != "jensenshannon"]
NAMELESS = ("neighbors", "linkage", "choose_k", "sphericity", "rotate", "ols wald")
LABELS = [0, 1, 2] * 14


def tree_of(x):
    return xmsa.linkage(x, "ward")


#: Each takes the table `x` and the response `y`. A name starts with that of the function.
CALLS = {
    **{f"pdist {m}": lambda x, y, m=m: xmsa.pdist(x, m) for m in SIGNED},
    **{f"cdist {m}": lambda x, y, m=m: xmsa.cdist(x, x[:5], m) for m in SIGNED},
    "pdist minkowski 3": lambda x, y: xmsa.pdist(x, "minkowski", p=3),
    "squareform": lambda x, y: xmsa.squareform(xmsa.squareform(xmsa.pdist(x))),
    "neighbors": lambda x, y: xmsa.neighbors(x, k=3, metric="cosine"),
    "neighbors radius": lambda x, y: xmsa.neighbors(x[:9], x[9:], radius=4.0),
    "zscore": lambda x, y: xmsa.zscore(x),
    "minmax": lambda x, y: xmsa.minmax(x),
    "efficacy": lambda x, y: xmsa.efficacy(x, kinds=["max", "min", 0.3, (0.1, 0.7), "max", "min"]),
    **{f"scaler {m}": lambda x, y, m=m: xmsa.scaler(x, m) for m in ("zscore", "minmax", "efficacy")},
    "moments": lambda x, y: xmsa.moments(x),
    "moments weighted": lambda x, y: xmsa.moments(x, weights=y),
    "moments batches": lambda x, y: xmsa.moments(iter([x[:20], x[20:]])),
    **{f"linkage {m}": lambda x, y, m=m: xmsa.linkage(x, m) for m in LINKAGES},
    **{f"linkage {m}": lambda x, y, m=m: xmsa.linkage(x, metric=m) for m in ("cosine", "mahalanobis")},
    "cluster_variables": lambda x, y: xmsa.cluster_variables(x),
    "cluster_variables cosine": lambda x, y: xmsa.cluster_variables(x, similarity="cosine"),
    "choose_k": lambda x, y: xmsa.choose_k(x, tree_of(x), range(2, 5)),
    "profile": lambda x, y: xmsa.profile(x, (tree := tree_of(x)).cut(3), tree=tree),
    "silhouette": lambda x, y: xmsa.silhouette(x, LABELS, per_row=True),
    "pca": lambda x, y: xmsa.pca(x, 3),
    "pca white": lambda x, y: xmsa.pca(x, "parallel", standardize=True, whiten=True),
    "pca zca": lambda x, y: xmsa.pca(x, 2, whiten="zca"),
    "pca wide": lambda x, y: xmsa.pca(x[:5], 3, whiten=True),
    "composite": lambda x, y: xmsa.composite(x, 2, kinds=["min", *["max"] * 5], bootstrap=20),
    **{f"factor {m}": lambda x, y, m=m: xmsa.factor(x, 2, method=m) for m in ("minres", "ml", "principal")},
    "composite efficacy": lambda x, y: xmsa.composite(x, method="efficacy", weights="entropy"),
    "pca pairwise": lambda x, y: xmsa.pca(x, 3, missing="pairwise"),
    "rotate": lambda x, y: xmsa.rotate(x, "promax"),
    "reliability": lambda x, y: xmsa.reliability(x, reverse=[1]),
    "kmo": lambda x, y: xmsa.kmo(x),
    "sphericity": lambda x, y: xmsa.sphericity(x),
    **{f"lstsq {s}": lambda x, y, s=s: xmsa.lstsq(x, y, solver=s) for s in ("auto", "qr", "svd")},
    "lstsq wide": lambda x, y: xmsa.lstsq(x[:4], y[:4]),
    "ols": lambda x, y: xmsa.ols(x, y),
    "ols wald": lambda x, y: xmsa.ols(x, y).wald_test(np.eye(7)[1:3].tolist()),
    "ols robust clusters": lambda x, y: xmsa.ols(x, y).robust(
        x, y, "cluster", groups=[i % 9 for i in range(42)]
    ),
    "ols robust HAC": lambda x, y: xmsa.ols(x, y).robust(x, y, "HAC", lags=2),
    "ols batches": lambda x, y: xmsa.ols([(x[:20], y[:20]), (x[20:], y[20:])], intercept=False),
    "ridge": lambda x, y: xmsa.ridge(x, y, weights=y, standardize=True),
    "ridge path": lambda x, y: xmsa.ridge(x, y, [0.1, 10]),
    "ridge wide": lambda x, y: xmsa.ridge(x[:4], y[:4]),
    "pcr": lambda x, y: xmsa.pcr(x, y, 3),
    "pcr cv": lambda x, y: xmsa.pcr(x, y, "cv", folds=3),
    "pls": lambda x, y: xmsa.pls(x, y, 3),
    "pls cv": lambda x, y: xmsa.pls(x, y, folds=3),
    "stepwise": lambda x, y: xmsa.stepwise(x, y),
    "relative_l1_error": lambda x, y: xmsa.relative_l1_error(y, xmsa.ols(x, y).predict(x)),
}
each_call = pytest.mark.parametrize("call", CALLS)

#: What is documented to have no gradient. Counts of mismatches have none to lose.
DETACHED = re.compile(
    r"(linkage|cluster_variables|choose_k|profile|silhouette|rotate|kmo|reliability).*"
    r"|[cp]dist (hamming|jaccard|dice|rogerstanimoto|russellrao|sokalsneath|yule)"
    r"|factor \w+\.(?!transform).*"
    r"|.*\.(parallel_thresholds|thresholds|rank_intervals|sign_flips|alphas|noise|ideal)"
)

pytestmark = pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning")


def data():
    rng = np.random.default_rng(5)
    x = np.repeat(rng.normal(size=(42, 2)), 3, axis=1) * [1, 2, 1.5, 1, 3, 2] + rng.normal(size=(42, 6)) + 1
    return x, np.exp(0.2 * x[:, 0] + 0.2 * rng.normal(size=42))


def everything(call, x, y):
    return offered(CALLS[call](x, y), call, x, y)


def test_no_function_is_left_out():
    functions = {name for name in dir(xmsa) if name[0] != "_" and inspect.isfunction(getattr(xmsa, name))}
    assert functions - {"save", "load", "kernel_policy", "warm_up"} == {call.split()[0] for call in CALLS}


class NoSingleProducts(TorchDispatchMode):
    """Fails on what the matmul precision would round, even on hardware that ignores the setting."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        product = function.overloadpacket.__name__ in ("mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot")
        assert not (product and args[-1].dtype == torch.float32), function
        return function(*args, **kwargs or {})


@contextlib.contextmanager
def medium_precision():
    torch.set_float32_matmul_precision("medium")
    try:
        with NoSingleProducts():
            yield
    finally:
        torch.set_float32_matmul_precision("highest")


def assert_alike(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, value in found.items():
        assert isinstance(value, type(expected[name])), name  # An array from a frame also carries its names.
        assert getattr(value, "dtype", None) == getattr(expected[name], "dtype", None), name
        a, b = (np.asarray(v.detach() if torch.is_tensor(v) else v, float) for v in (value, expected[name]))
        slack = tolerance * np.abs(b[np.isfinite(b)]).max(initial=1e-3)
        np.testing.assert_allclose(a, b, rtol=0, atol=slack, err_msg=name)


@each_call
@pytest.mark.parametrize("route", ["host", "portable", "gradient"])
def test_torch_settings_do_not_lower_the_precision(call, route):
    # Values that both half formats hold exactly.
    x, y = (torch.tensor(a).half().bfloat16().float().requires_grad_(route == "gradient") for a in data())
    with kernel_policy("never" if route == "portable" else "auto"):
        expected = everything(call, x, y)
        for half in (torch.bfloat16, torch.float16):
            with torch.autocast("cpu", dtype=half):
                assert_alike(everything(call, x, y), expected, 1e-6)
            assert_alike(everything(call, x.to(half), y.to(half)), expected, 1e-6)
        with medium_precision():
            assert_alike(everything(call, x, y), expected, 2e-5)
    dtypes = {value.dtype for value in expected.values() if torch.is_tensor(value)}
    assert torch.float32 in dtypes or call == "sphericity"
    assert not dtypes & {torch.bfloat16, torch.float16}


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_torch_settings_do_not_change_a_large_tree(method):
    x = torch.tensor(np.random.default_rng(0).normal(size=(1500, 24))).bfloat16()
    expected = xmsa.linkage(x.double().numpy(), method).merges
    with kernel_policy("never"):
        for setting in (torch.autocast("cpu"), medium_precision()):
            with setting:
                np.testing.assert_array_equal(xmsa.linkage(x, method, memory_limit=8e6).merges, expected)


@each_call
def test_gradients_are_whole_or_documented_as_absent(call):
    rng, step = np.random.default_rng(1), 1e-6
    arrays, t = [torch.tensor(a) for a in data()], torch.zeros((), dtype=torch.float64, requires_grad=True)
    directions = [torch.tensor(rng.normal(size=a.shape)) for a in arrays]
    here, ahead, behind = (
        everything(call, *(a + amount * d for a, d in zip(arrays, directions, strict=True)))
        for amount in (t, step, -step)
    )
    for name, value in sorted(here.items()):
        if not (torch.is_tensor(value) and value.is_floating_point()) or DETACHED.fullmatch(name):
            continue
        if name.startswith("factor "):  # Only the new rows carry a gradient.
            assert value.requires_grad
            continue
        weights, finite = torch.tensor(rng.normal(size=value.shape)), value.isfinite()
        expected = float(((ahead[name] - behind[name]) * weights)[finite].sum()) / (2 * step)
        total = (value[finite] * weights[finite]).sum()
        slope = torch.autograd.grad(total, t, retain_graph=True)[0] if value.requires_grad else 0
        assert float(slope) == pytest.approx(expected, rel=1e-4, abs=1e-5), name


def from_matrix(v):
    return xmsa.Moments.from_matrix(torch.diag(v) + 0.3, n=50)


OTHER_ARGUMENTS = {
    "w": lambda x, v: xmsa.pdist(x, "cityblock", w=v),
    "V": lambda x, v: xmsa.cdist(x, x, "seuclidean", V=v),
    "VI": lambda x, v: xmsa.pdist(x, "mahalanobis", VI=torch.diag(v)),
    "p": lambda x, v: xmsa.pdist(x, "minkowski", p=v[2]),
    "y": lambda x, v: xmsa.cdist(x, v[None]),
    "satisfactory": lambda x, v: xmsa.efficacy(x, satisfactory=v + 20),
    "unacceptable": lambda x, v: xmsa.efficacy(x, unacceptable=[-20 - v[0]] * 6),
    "kinds": lambda x, v: xmsa.efficacy(x, kinds=v),
    "kinds listed": lambda x, v: xmsa.efficacy(x, kinds={0: v[0]}),
    "feature_range": lambda x, v: xmsa.minmax(x, feature_range=v[:2]),
    "weights": lambda x, v: xmsa.scaler(x[:6], weights=v).transform(x),
    "m": lambda x, v: xmsa.pca(from_matrix(v)).eigenvalues,
    **{f"m {f.__name__}": lambda x, v, f=f: f(from_matrix(v)).coef for f in (xmsa.ols, xmsa.ridge, xmsa.pcr)},
    **{
        f"y {f.__name__}": lambda x, v, f=f: f(x[:6, :3], v).predict(x[:, :3])
        for f in (xmsa.ols, xmsa.ridge, xmsa.pcr)
    },
    "weights pca": lambda x, v: xmsa.pca(xmsa.moments(x[:6, :3], weights=v)).transform(x[:, :3]),
    "alpha": lambda x, v: xmsa.ridge(x[:, 1:], x[:, 0], v[0]).coef,
    "alpha listed": lambda x, v: xmsa.ridge(x[:, 1:], x[:, 0], v).path.coef,
    "weights of new rows": lambda x, v: xmsa.ols(x[:, 1:], x[:, 0]).prediction_interval(x[:6, 1:], weights=v),
}


@pytest.mark.parametrize("argument", OTHER_ARGUMENTS)
def test_a_gradient_in_another_argument_flows_or_is_refused(argument):
    x, v = torch.tensor(data()[0]), torch.arange(1.0, 7, dtype=torch.float64, requires_grad=True)
    name = argument.split()[0]
    if name in ("p", "unacceptable", "kinds", "feature_range"):
        with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
            OTHER_ARGUMENTS[argument](x, v)
    else:
        assert torch.autograd.gradcheck(lambda v: OTHER_ARGUMENTS[argument](x, v), v, fast_mode=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("call", ["zscore", "minmax", "cdist euclidean", "pdist cosine", "relative_l1_error"])
def test_forward_mode_is_followed_too(call):
    x, y = (torch.tensor(a) for a in data())
    checks = {"check_forward_ad": True, "check_backward_ad": False, "fast_mode": True}
    assert torch.autograd.gradcheck(lambda x: CALLS[call](x, y), x.requires_grad_(), **checks)


def table(library, columns):
    module = pytest.importorskip(library)
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)


each_library = pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])


@each_call
@each_library
def test_frames_give_what_arrays_give(call, library):
    x, y = data()
    frame, series = table(library, dict(zip(NAMES, x.T, strict=True))), table(library, {"y": y})["y"]
    assert_alike(everything(call, frame, series), everything(call, x, y), 1e-9)
    result = CALLS[call](frame, series)
    if isinstance(result, Result) and not call.startswith(NAMELESS):
        result = result.pca if call == "composite" else result
        text = str(result.groups(2)) if call.startswith("cluster_variables") else result.summary()
        assert all(name in text for name in NAMES), text


@each_call
@each_library
def test_a_text_column_or_a_missing_cell_is_named(call, library):
    x, y = data()
    columns = dict(zip(NAMES, x.T.tolist(), strict=True))
    if "gower" in call:  # It takes both.
        return
    with pytest.raises(TypeError, match="'east'"):
        CALLS[call](table(library, columns | {"east": ["1.5"] * 42}), y)
    if "pairwise" in call:
        return
    columns["east"][3] = None
    with pytest.raises(ValueError, match="row 3, column 'east'"):
        CALLS[call](table(library, columns), y)


@pytest.mark.parametrize("call", ["scaler minmax", "pca zca", "factor ml", "ols", "ridge path", "pcr"])
@each_library
def test_methods_match_columns_by_name(call, library):
    x, y = data()
    columns = dict(zip(NAMES, x.T, strict=True))
    frame, shuffled = table(library, columns), table(library, dict(reversed(columns.items())))
    fit = CALLS[call](frame, y)
    assert_alike(offered(fit, call, shuffled, y), offered(fit, call, frame, y), 1e-12)


@each_library
def test_cdist_matches_columns_by_name(library):
    x = data()[0]
    columns = dict(zip(NAMES, x.T, strict=True))
    found = xmsa.cdist(table(library, columns), table(library, dict(reversed(columns.items()))))
    np.testing.assert_allclose(found, np.linalg.norm(x[:, None] - x, axis=2), atol=1e-12)


def test_a_pandas_index_reaches_groups_and_rankings():
    x, y = data()
    index = [f"row {i}" for i in range(42)]
    frame = pytest.importorskip("pandas").DataFrame(x, index=index, columns=NAMES)
    assert sorted(name for group in tree_of(frame).groups(3) for name in group) == sorted(index)
    ranked = xmsa.composite(frame)
    assert index[int(ranked.order[0])] in ranked.summary()
    assert dataclasses.asdict(xmsa.ols(frame, y).diagnostics(frame, y))["rows"] == tuple(index)
    assert "row 41" in xmsa.rotate(frame).summary()
