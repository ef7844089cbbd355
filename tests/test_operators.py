"""Under ``torch.compile`` and ``torch.export`` a call is one step, and most often one operator."""

import subprocess
import sys

import pytest

import xmsa

torch = pytest.importorskip("torch")

from tests.test_transforms import FORMULAS, assert_close, distances, loss_of, ranged, sample  # noqa: E402
from xmsa._runtime.pytorch.operators import _SIGNATURES  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script", "ignore:The .grad attribute")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def ours(x):
    return xmsa.cdist(xmsa.zscore(x), xmsa.minmax(x[:3], feature_range=(1, 2.5)), "minkowski", p=3.0)


def theirs(x):
    return distances((x - x.mean(0)) / x.std(0), 1 + 1.5 * ranged(x[:3]), 3)


def assert_same_with_gradient(found, expected, x):
    results = [function(x.requires_grad_()) for function in (found, expected)]
    assert_close(*results)
    assert_close(*(torch.autograd.grad(y, x, sample(*y.shape).to(y.dtype)) for y in results))


@pytest.mark.parametrize("name", _SIGNATURES)
def test_opcheck(name):
    keys = _SIGNATURES[name].rows
    tensors = [sample(3, 7 + i, seed=i).T.requires_grad_() for i in range(len(keys))]
    arguments = repr(({key: i for i, key in enumerate(keys)}, {}))
    assert set(torch.library.opcheck(getattr(torch.ops.xmsa, name), (tensors, arguments)).values()) == {
        "SUCCESS"
    }


def test_opcheck_of_the_shared_operators():
    tensors, arguments = [sample(5, 3).float(), sample(4, 3, seed=1)], repr(({"x": 0, "y": 1}, {}))
    for operator, more in [(torch.ops.xmsa.forward, ()), (torch.ops.xmsa.backward, ([0, 1], sample(5, 4)))]:
        report = torch.library.opcheck(operator, ("cdist", tensors, arguments, *more))
        assert set(report.values()) == {"SUCCESS"}


def test_one_graph_serves_every_size():
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same_with_gradient(compiled, theirs, sample(9, 4))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_with_gradient(compiled, theirs, sample(60_000, 5))
    with pytest.raises(xmsa.InputError, match="NaN"):
        compiled(sample(9, 4).log().requires_grad_())


def test_every_operator_and_kind_of_option():
    def calls(x):
        tables = [
            xmsa.cdist(x, x, "seuclidean"),
            xmsa.cdist(y=x[:2], x=x.float(), w=x[0].exp()),
            xmsa.cdist(x, x[:2], "minkowski", p=float("inf")),
            xmsa.pdist(x, "cosine"),
            xmsa.cdist(x.reshape(3, 1, 3, 3), x[:8].reshape(2, 4, 3) + 1),
            xmsa.pdist(x.reshape(3, 3, 3)),
            xmsa.efficacy(x, kinds={0: "min", 2: (0.1, 0.7)}),
            xmsa.nn.whiten(x, standardize=True),
        ]
        return torch.cat([table.flatten() for table in tables])

    compiled = torch.compile(calls, fullgraph=True, backend="aot_eager")
    x = sample(9, 3).requires_grad_()
    assert_close(compiled(x), calls(x))
    assert_close(*(torch.autograd.grad(loss_of(f)(x), x) for f in (compiled, calls)), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(Layer(ours), (sample(9, 4),), dynamic_shapes=shapes, strict=strict)
    targets = [str(node.target) for node in program.graph.nodes if "xmsa" in str(node.target)]
    assert targets == ["xmsa.zscore.default", "xmsa.minmax.default", "xmsa.cdist.default"]
    assert_same_with_gradient(program.module(), theirs, x := sample(50, 4, seed=1))
    with pytest.raises(RuntimeError, match="no forward-mode derivative"):
        torch.func.jvp(program.module(), (x,), (x,))


def test_export_refuses_other_calls():
    with pytest.raises(RuntimeError, match=r"torch\.export cannot record this call of xmsa's pca"):
        torch.export.export(Layer(lambda x: xmsa.pca(x).eigenvalues), (sample(9, 4),))


def test_any_other_call_is_one_step_between_graphs():
    def step(x):
        return xmsa.pca(2 * x, whiten="zca").transform(x).sin()

    graphs = []
    compiled = torch.compile(step, backend=lambda graph, _: graphs.append(graph) or graph)
    assert_same_with_gradient(compiled, step, sample(9, 3))
    assert len(graphs) == 2


def test_transforms_within_compiled_code():
    x, (function, formula) = sample(2, 7, 3), FORMULAS["zscore"]
    for transform in [
        lambda f: lambda x: torch.func.jvp(f, (x[0],), (x[1],)),
        lambda f: torch.vmap(torch.func.grad(lambda x: f(x).sin().sum())),
    ]:
        assert_close(torch.compile(transform(function), backend="aot_eager")(x), transform(formula)(x))


def test_hiding_a_call_from_the_compiler_does_not_hide_its_caller():
    pytest.importorskip("formulaic")
    data = pytest.importorskip("pandas").DataFrame({"x": [1.0, 2, 3, 4], "y": [1.0, 8, 27, 64]})
    power = 3  # noqa: F841 (The formula reads it.)
    with pytest.warns(xmsa.StatisticalWarning, match="rank") as caught:
        fit = xmsa.ols("y ~ I(x ** power) + I(2 * x ** power)", data=data)
    assert fit.coef[0] == pytest.approx(1)
    assert caught[0].filename == __file__


def test_torch_may_be_imported_last():
    program = """
import xmsa, torch
x = torch.tensor([[0.0, 0], [3, 4]])
assert torch.compile(lambda x: xmsa.cdist(x, x), fullgraph=True, backend="eager")(x)[0, 1] == 5
assert torch.compile(xmsa.pdist, fullgraph=True, backend="eager")(x) == 5
"""
    subprocess.run([sys.executable, "-c", program], check=True)
