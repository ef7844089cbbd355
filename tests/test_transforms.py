"""Under ``torch.func``, a call gives what plain PyTorch or finite differences give, or is refused."""

import numpy as np
import pytest

import xmsa

torch = pytest.importorskip("torch")

from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap  # noqa: E402

from tests.contracts.test_every_call import CALLS, DETACHED, data, everything  # noqa: E402
from xmsa._runtime.pytorch.steps import Mapped  # noqa: E402

assert_close = torch.testing.assert_close
pytestmark = pytest.mark.filterwarnings("ignore::xmsa.StatisticalWarning", "ignore:.*torch.jit.script")


def sample(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def loss_of(function):
    def loss(*inputs):
        values = function(*inputs)
        return (values.sin() * sample(*values.shape, seed=9)).sum()

    return loss


def distances(x, y, p=2):
    return (x[:, None] - y).abs().pow(p).sum(2) ** (1 / p)


def pairs(x):
    i, j = torch.triu_indices(len(x), len(x), 1)
    return (x[i] - x[j]).square().sum(1).sqrt()


def ranged(x):
    return (x - x.amin(0)) / (x.amax(0) - x.amin(0))


def whitened(x):
    d = x - x.mean(0)
    values, vectors = torch.linalg.eigh(d.T @ d / (len(x) - 1))
    return d @ (vectors * values.rsqrt() @ vectors.T)


def solved(a, b):
    return torch.linalg.inv(a.T @ a) @ (a.T @ b)


def with_ones(x):
    return torch.cat([torch.ones_like(x[:, :1]), x], dim=1)


TRAINING = sample(30, 3, seed=5)
RESPONSE = sample(30, seed=6)
SCALER, MODEL = xmsa.scaler(TRAINING), xmsa.ols(TRAINING, RESPONSE)
#: Functions of rows with three columns, and the same in plain PyTorch.
FORMULAS = {
    "cdist": (lambda x: xmsa.cdist(x, TRAINING), lambda x: distances(x, TRAINING)),
    "minkowski": (lambda x: xmsa.cdist(x[:4], x[4:], "minkowski", p=3), lambda x: distances(x[:4], x[4:], 3)),
    "pdist": (xmsa.pdist, pairs),
    "zscore": (xmsa.zscore, lambda x: (x - x.mean(0)) / x.std(0)),
    "minmax": (xmsa.minmax, ranged),
    "efficacy": (xmsa.efficacy, lambda x: 60 + 40 * ranged(x)),
    "lstsq": (lambda x: xmsa.lstsq(x[:, 1:], x[:, 0]).solution, lambda x: solved(x[:, 1:], x[:, 0])),
    "transform": (SCALER.transform, lambda x: (x - TRAINING.mean(0)) / TRAINING.std(0)),
    "predict": (MODEL.predict, lambda x: with_ones(x) @ solved(with_ones(TRAINING), RESPONSE)),
    "whiten": (lambda x: xmsa.nn.whiten(x), whitened),
    "pca": (lambda x: xmsa.pca(x, whiten="zca").transform(x), whitened),
    "ols": (lambda x: xmsa.ols(x[:, 1:], x[:, 0]).params, lambda x: solved(with_ones(x[:, 1:]), x[:, 0])),
}
each_formula = pytest.mark.parametrize("name", FORMULAS)


#: Of these, all that the result offers is differentiated. The regressions share most of theirs.
WHOLE = ["pdist mahalanobis", "cdist cosine", "neighbors", "scaler efficacy", "moments weighted", "pca wide"]
WHOLE += ["composite", "lstsq svd", "ols"]


@pytest.mark.parametrize("call", [*WHOLE, "ridge path", "ridge wide", "pcr cv", "pls", "stepwise"])
def test_grad_and_jvp_against_finite_differences(call):
    arrays = [torch.tensor(a) for a in data()]
    directions = [sample(*a.shape, seed=1) for a in arrays]

    def total(t):
        x, y = (a + t * d for a, d in zip(arrays, directions, strict=True))
        offers = everything(call, x, y) if call in WHOLE else {call: CALLS[call](x, y).predict(x)}
        values = [v for name, v in offers.items() if torch.is_tensor(v) and not DETACHED.fullmatch(name)]
        return sum(loss_of(torch.atan)(v[v.isfinite()].double()) for v in values)

    zero, step = torch.zeros((), dtype=torch.float64), 1e-6
    tracked = zero.clone().requires_grad_()  # Without a gradient, a sum of weights is no tensor.
    expected = (total(tracked + step) - total(tracked - step)).detach() / (2 * step)
    assert_close(grad(total)(zero), expected, rtol=1e-5, atol=1e-5)
    assert_close(jvp(total, (zero,), (zero + 1,))[1], expected, rtol=1e-5, atol=1e-5)


@each_formula
def test_large_inputs(name):
    x = sample({"pdist": 500, "cdist": 4000, "minkowski": 30_000}.get(name, 100_000), 3)
    ours, theirs = map(loss_of, FORMULAS[name])
    assert_close(grad(ours)(x), grad(theirs)(x))
    assert_close(*(jvp(loss, (x,), (x.flip(0),)) for loss in (ours, theirs)))


@each_formula
def test_vmap_and_its_compositions(name):
    x = sample(3, 7, 3)
    for transform in [
        lambda f: vmap(f)(x),
        lambda f: vmap(f, in_dims=2, out_dims=1)(x.permute(1, 2, 0)),
        lambda f: vmap(vmap(f))(torch.stack([x, 2 * x])),
        lambda f: vmap(grad(loss_of(f)))(x),
        lambda f: grad(loss_of(vmap(f)))(x),
        lambda f: jvp(vmap(f), (x,), (x.flip(0),)),
        lambda f: vmap(lambda x, v: jvp(f, (x,), (v,)))(x, x.flip(0)),
        lambda f: torch.autograd.grad(loss_of(vmap(f))(leaf := x.clone().requires_grad_()), leaf),
    ]:
        assert_close(*map(transform, FORMULAS[name]))


@pytest.mark.parametrize("name", ["cdist", "zscore", "lstsq", "predict", "whiten", "pca"])
def test_jacobians_and_second_derivatives(name):
    x, moves, origin = sample(7, 3), sample(7, 3, 2, seed=1), torch.zeros(2, dtype=torch.float64)
    ours, theirs = (lambda t, f=f: f(x + moves @ t) for f in FORMULAS[name])
    for transform in (jacrev, jacfwd):
        assert_close(transform(ours)(origin), jacrev(theirs)(origin))
    expected = hessian(loss_of(theirs))(origin)
    for outer in (jacrev, jacfwd):
        for inner in (jacrev, jacfwd):
            assert_close(outer(inner(loss_of(ours)))(origin), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: xmsa.ols(x[:, 1:], x[:, 0]).pvalues,
        lambda x: xmsa.pls(x[:, :3], x[:, 3:], 2).coef,
        lambda x: xmsa.stepwise(x[:, 1:], x[:, 0]).path.values,
    ],
)
def test_second_derivatives_of_what_is_computed_apart_from_the_record(function):
    x, move = torch.tensor(data()[0]), sample(42, 6)
    loss, step = loss_of(lambda t: function(x + t * move)), torch.tensor(1e-4, dtype=torch.float64)
    expected = (loss(step) + loss(-step) - 2 * loss(0 * step)) / step**2
    assert_close(hessian(loss)(0 * step), expected, rtol=1e-4, atol=1e-4)


def test_equal_eigenvalues_have_a_tangent_but_no_second_derivative():
    x, move = torch.cat([torch.eye(3), -torch.eye(3)]).double(), sample(6, 3)
    ours = FORMULAS["pca"][0]
    expected = (whitened(x + 1e-6 * move) - whitened(x - 1e-6 * move)) / 2e-6
    assert_close(jvp(ours, (x,), (move,))[1], expected)
    with pytest.raises(xmsa.InputError, match="equal eigenvalues"):
        hessian(loss_of(ours))(x)


def test_a_derivative_of_an_outer_transform_passes_through_an_inner_one():
    x, one = sample(7, 3), torch.ones((), dtype=torch.float64)
    for name in ("pca", "ols", "cdist"):
        ours, theirs = map(loss_of, FORMULAS[name])

        def hidden(x, loss=ours):
            return grad(lambda factor: factor * loss(2 * x))(one)

        expected = 2 * grad(theirs)(2 * x)
        assert_close(grad(hidden)(x), expected)
        assert_close(jvp(hidden, (x,), (x,))[1], (expected * x).sum())
        assert_close(torch.autograd.grad(hidden(leaf := x.clone().requires_grad_()), leaf)[0], expected)


def test_constants_within_a_transform():
    x, leaf = sample(20, 3), sample(20, 3).requires_grad_()

    def loss(factor):
        scores = xmsa.minmax(x, feature_range=torch.tensor([0.0, 2.0]))
        return factor * (scores.sum() + xmsa.linkage(factor * x, "single").heights[0])

    one = torch.ones((), dtype=torch.float64)
    assert_close(grad(loss)(one), 2 * ranged(x).sum() + pairs(x).min())
    assert_close(vmap(lambda factor: factor * xmsa.nn.whiten(leaf))(one[None])[0], whitened(x))


def test_shared_and_mapped_arguments():
    x, y, w = sample(4, 7, 3), sample(5, 3, seed=1), sample(4, 3, seed=2).exp()
    for dims, inputs in [
        ((0, None, None), (x, y, w[0])),
        ((None, None, 0), (x[0], y, w)),
        ((0, None, 0), (x, y, w)),
    ]:
        ours = loss_of(lambda x, y, w: xmsa.cdist(x, y, w=w))
        theirs = loss_of(lambda x, y, w: distances(x * w.sqrt(), y * w.sqrt()))
        for argnums in [(1,), (0, 1, 2)]:
            assert_close(*(vmap(grad(loss, argnums), dims)(*inputs) for loss in (ours, theirs)))


def test_vmap_over_single_rows():
    x = sample(5, 3)
    for name in ("transform", "predict"):
        ours, theirs = FORMULAS[name]
        assert_close(vmap(ours)(x), theirs(x)[:, None])
    column = xmsa.scaler(TRAINING[:, :1])  # To a fit of one column, a vector is that column.
    assert_close(vmap(column.transform)(x), ((x - TRAINING[:, 0].mean()) / TRAINING[:, 0].std())[..., None])


def test_sources_of_batches_and_an_index():
    x = sample(12, 3)
    expected = grad(loss_of(lambda x: x.T.cov()))(x)
    for source in (list, iter, lambda parts: torch.utils.data.DataLoader(parts, batch_size=None)):
        loss = loss_of(lambda x, source=source: xmsa.moments(source(x.split(5))).cov)
        assert_close(grad(loss)(x), expected)
    ours = loss_of(lambda x: xmsa.NeighborIndex(x[4:]).query(x[:4], k=1).distances[:, 0])
    assert_close(grad(ours)(x), grad(loss_of(lambda x: distances(x[:4], x[4:]).amin(1)))(x))


def test_vmap_refuses_what_it_cannot_stack():
    x = sample(2, 9, 3)
    x[1, :, 2] = x[1, :, 0]
    with pytest.raises(xmsa.InputError, match=r"cannot stack the results of xmsa's ols.*in a loop"):
        vmap(lambda x: xmsa.ols(x, RESPONSE[:9]).coef)(x)
    with pytest.raises(xmsa.InputError, match="empty batch"):
        vmap(lambda x: xmsa.pca(x).eigenvalues)(x[:0])
    with pytest.raises(xmsa.InputError, match="2-D"):
        vmap(xmsa.zscore)(x[0])
    x[1, 4, 1] = torch.nan
    with pytest.raises(xmsa.InputError, match="row 4, column 1"):
        vmap(xmsa.zscore)(x)


def test_vmap_makes_one_call_for_a_stack(monkeypatch):
    monkeypatch.delattr(Mapped, "_looped")
    for name in ("cdist", "pdist", "zscore", "minmax", "efficacy", "lstsq", "transform", "predict", "whiten"):
        ours, theirs = map(loss_of, FORMULAS[name])
        assert_close(*(vmap(grad(loss))(sample(2, 7, 3)) for loss in (ours, theirs)))


def test_what_cannot_be_repeated_is_refused():
    estimators = pytest.importorskip("xmsa.estimators")
    for call, name in [
        (estimators.PCA(2).fit, "PCA.fit"),
        (xmsa.nn.PCA(2).fit, "a module's fit"),
        (xmsa.nn.LinearProbe().fit, "a module's fit"),
        (lambda x: xmsa.nn.whiten(x, group=object()), "whiten with a group"),
        (lambda x: xmsa.distributed.all_reduce(xmsa.moments(x)), "all_reduce"),
        (xmsa.distributed.linkage, "linkage"),
    ]:
        with pytest.raises(RuntimeError, match=f"torch.func cannot transform {name}"):
            grad(call)(sample(7, 3))


def test_a_source_of_batches_may_use_a_transform():
    x, (ours, theirs) = sample(2, 7, 3), map(loss_of, FORMULAS["zscore"])
    found = xmsa.moments(grad(ours)(batch) for batch in x).cov
    assert_close(found, vmap(grad(theirs))(x).flatten(0, 1).T.cov())
