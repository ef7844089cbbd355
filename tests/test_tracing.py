"""Under a tracer and ``torch.compile``, a call is right for other inputs too, or is refused."""

import inspect

import numpy as np
import pytest

import xmsa

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from tests.contracts.test_every_call import CALLS  # noqa: E402
from tests.nn.test_modules import assert_close, data, each_module, expected, fitted  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")


def assert_refused(function, *tensors):
    with pytest.raises(RuntimeError, match=r"torch\.jit\.trace cannot record.*xmsa\.nn"):
        torch.jit.trace(lambda *inputs: function(*inputs), tensors)
    with pytest.raises(RuntimeError, match="make_fx cannot record"):
        make_fx(lambda *inputs: function(*inputs))(*tensors)


def test_every_function_refuses():
    for call in CALLS.values():
        assert_refused(call, torch.rand(42, 6), torch.rand(42))


def test_every_method_that_takes_rows_refuses():
    x, y = data()
    fits = [xmsa.scaler(x), xmsa.pca(x), xmsa.ols(x, y[:, 0]), xmsa.ridge(x, y), xmsa.pls(x, y, 2)]
    for fit in [*fits, xmsa.pca(x.numpy()), xmsa.NeighborIndex(x)]:
        methods = [name for name, _ in inspect.getmembers(type(fit), inspect.isfunction) if name[0] != "_"]
        assert methods
        for name in methods:
            assert_refused(getattr(fit, name), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: xmsa.zscore(x=x),
        lambda x: xmsa.moments([x, x]).mean,
        lambda x: xmsa.moments(x for _ in range(2)).mean,
        lambda x: xmsa.moments(torch.utils.data.DataLoader(x, batch_size=50)).mean,
        lambda x: xmsa.Moments.from_matrix(x.T @ x).cov,
        lambda x: xmsa.NeighborIndex(x),
        lambda x: xmsa.nn.whiten(x),
        lambda x: xmsa.nn.PCA(2).fit(x)(x),
        lambda x: xmsa.nn.LinearProbe().fit(x, x[:, 0])(x),
    ],
)
def test_other_ways_to_pass_a_tensor_are_refused(call):
    assert_refused(call, data()[0])


def test_constants_can_be_traced():
    x = data()[0]
    fit = xmsa.moments(x)
    traced = torch.jit.trace(lambda x: (x - fit.mean) / torch.tensor(xmsa.pdist(np.eye(2))), x)
    assert_close(traced(x[:9] + 1), (x[:9] + 1 - x.mean(dim=0)).numpy() / 2**0.5, 1e-12)


@each_module
def test_modules_trace_and_export_at_every_size(name):
    x, y = data(60_000, offset=1e3)
    module, other = fitted(name, x, y), x.flip(0) + 1
    wanted = expected(name, x, y, other)
    traced = torch.jit.trace(module, x)
    exported = torch.export.export(module, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]).module()
    for size in (7, 60_000):
        assert_close(traced(other[:size]), wanted[:size], 1e-9)
        assert_close(exported(other[:size]), wanted[:size], 1e-9)
    assert_close(traced(other[:6].reshape(2, 3, 5)), wanted[:6].reshape(2, 3, -1), 1e-9)
    assert_close(make_fx(module)(x)(other), wanted, 1e-9)


def test_compiled_code_gets_the_tensors_of_a_plain_call():
    x, y = data(60_000)
    calls = [xmsa.zscore, xmsa.minmax, xmsa.pca(x).transform, xmsa.ols(x, y).predict]
    torch.compiler.reset()
    compiled = torch.compile(lambda x: [2 * call(x) for call in calls], backend="eager")
    for rows in (x, x[:7] + 1):
        torch.testing.assert_close(compiled(rows), [2 * call(rows) for call in calls])
