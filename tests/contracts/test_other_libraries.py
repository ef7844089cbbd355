"""Beside a tensor, a second argument may be a NumPy array or a list. JAX arrays are refused everywhere."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import xmsa
from tests.contracts.test_every_call import CALLS, assert_alike, data
from tests.members import offered

torch = pytest.importorskip("torch")

LABELS = np.arange(42) % 3
#: Each passes what `other` makes of a NumPy array, beside the table `x`.
SECOND_ARGUMENTS = {
    **{
        f.__name__: lambda x, y, other, f=f: f(x, other(y), weights=other(y))
        for f in (xmsa.ols, xmsa.ridge, xmsa.pcr, xmsa.pls, xmsa.stepwise)
    },
    "ols batches": lambda x, y, other: xmsa.ols([(x[:20], other(y[:20])), (x[20:], other(y[20:]))]).coef,
    "ols beside batches": lambda x, y, other: xmsa.ols([x[:20], x[20:]], other(y)).coef,
    "groups": lambda x, y, other: xmsa.ols(x, y).robust(x, other(y), "cluster", groups=other(LABELS)).stderr,
    "diagnostics": lambda x, y, other: xmsa.ols(x, y).diagnostics(x, other(y)),
    "new rows": lambda x, y, other: xmsa.ols(x, y).prediction_interval(x, weights=other(y)),
    "folds": lambda x, y, other: xmsa.pls(x, y, folds=other(LABELS)).path,
    "lstsq": lambda x, y, other: xmsa.lstsq(x, other(y)),
    "relative_l1_error": lambda x, y, other: xmsa.relative_l1_error(x[:, 0], other(y)),
    "cdist": lambda x, y, other: xmsa.cdist(x, other(y.reshape(7, 6)), "cityblock", w=other(y[:6])),
    "true values": lambda x, y, other: xmsa.relative_l1_error(other(y), x[:, 0]),
    "cdist stack": lambda x, y, other: xmsa.cdist(x.reshape(2, 21, 6), other(y.reshape(7, 6))),
    "lstsq stack": lambda x, y, other: xmsa.lstsq(x.reshape(2, 21, 6), other(y.reshape(2, 21))).solution,
    "cdist gower": lambda x, y, other: xmsa.cdist(x, other(y.reshape(7, 6)), "gower"),
    "neighbors": lambda x, y, other: xmsa.neighbors(x, other(y.reshape(7, 6)), k=2),
    "moments": lambda x, y, other: xmsa.moments(x, weights=other(y)),
    "scaler": lambda x, y, other: xmsa.scaler(x, weights=other(y)),
    "composite": lambda x, y, other: xmsa.composite(x, method="efficacy", weights=other(y[:6])).scores,
    "linkage": lambda x, y, other: xmsa.linkage(x, "ward", weights=other(LABELS + 1)).heights,
    "silhouette": lambda x, y, other: xmsa.silhouette(x, other(LABELS), per_row=True),
    "profile": lambda x, y, other: xmsa.profile(x, other(LABELS)),
}

pytestmark = pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning")


@pytest.mark.parametrize("call", SECOND_ARGUMENTS)
def test_a_tensor_takes_numpy_arrays_and_lists(call):
    x, y = data()
    x = torch.tensor(x)

    def outcome(other):
        result = SECOND_ARGUMENTS[call](x, y, other)
        return (
            {call: result.coef}
            if hasattr(result, "predict") and call != "profile"
            else offered(result, call, x, y)
        )

    expected = outcome(torch.tensor)
    assert any(map(torch.is_tensor, expected.values()))
    for other in (np.array, np.ndarray.tolist):
        assert_alike(outcome(other), expected, 1e-12)


class JaxLike:
    """All that is looked at of a JAX array before it is refused."""

    def __init__(self, values):
        self.values, self.shape, self.ndim, self.dtype = values, values.shape, values.ndim, values.dtype

    def __array_namespace__(self, api_version=None):
        raise AssertionError("It was computed with.")

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return JaxLike(self.values[index])


@pytest.fixture(params=["stand-in", "jax"])
def to_jax(request, monkeypatch):
    if request.param == "jax":
        return pytest.importorskip(
            "jax.numpy", reason="JAX is in no extra; the stand-in runs without it"
        ).asarray
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=JaxLike))
    return JaxLike


def refusal():
    return pytest.raises(xmsa.InputTypeError, match=r"JAX array.*numpy\.asarray")


def test_every_call_refuses_jax(to_jax):
    x, y = data()
    for call in CALLS.values():
        with refusal():
            call(to_jax(x), to_jax(y))
    for call in SECOND_ARGUMENTS.values():
        with refusal():
            call(x, y, to_jax)
    fit, tree = xmsa.pca(x), xmsa.linkage(x)
    methods = (fit.transform, fit.to, xmsa.ols(x, y).predict, xmsa.NeighborIndex, tree.cophenetic_correlation)
    for method in (*methods, xmsa.nn.whiten, xmsa.nn.PCA().fit, xmsa.estimators.PCA().fit):
        with refusal():
            method(to_jax(x))


def test_tracers_are_refused_and_the_way_round_works():
    jax = pytest.importorskip("jax", reason="JAX is in no extra")
    x = data()[0].astype(np.float32)
    for transform in (jax.jit, jax.grad, jax.vmap):
        with refusal():
            transform(lambda x: xmsa.zscore(x).sum())(x)
    z = jax.jit(lambda x: jax.pure_callback(lambda x: xmsa.zscore(np.asarray(x)), x, x))(x)
    np.testing.assert_array_equal(z, xmsa.zscore(x))
