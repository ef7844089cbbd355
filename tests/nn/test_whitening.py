"""Whitening of stacks, and with shrinkage, against scikit-learn's covariances."""

import numpy as np
import pytest

import xmsa

torch = pytest.importorskip("torch")
covariance = pytest.importorskip("sklearn.covariance")
nn = xmsa.nn

each_shrinkage = pytest.mark.parametrize("shrinkage", [0.3, "ledoit-wolf"])
each_scaling = pytest.mark.parametrize("standardize", [False, True])


def table(*shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_t(5, size=shape).cumsum(axis=-1) * rng.uniform(0.5, 2, shape[-1]) + 3


def reference(x, shrinkage=0, standardize=False, new=None):
    """The whitened rows, or `new` ones, and the intensity."""
    scale = x.std(axis=0, ddof=1) if standardize else 1
    z = (x - x.mean(axis=0)) / scale
    if shrinkage == "ledoit-wolf":
        cov, shrinkage = covariance.ledoit_wolf(z)
    else:
        cov = covariance.ShrunkCovariance(shrinkage=shrinkage, store_precision=False).fit(z).covariance_
    values, vectors = np.linalg.eigh(cov * len(x) / (len(x) - 1))
    rows = z if new is None else (new - x.mean(axis=0)) / scale
    return rows @ (vectors / np.sqrt(values)) @ vectors.T, shrinkage


def assert_close(actual, wanted, tolerance=1e-10):
    np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance)


@each_scaling
@pytest.mark.parametrize("shrinkage", [0, 0.3, "ledoit-wolf"])
def test_each_matrix_is_whitened_by_itself(backend, shrinkage, standardize):
    x = table(2, 2, 3, 10, 4).astype(np.float32).astype(np.float64)
    given = backend.array(x)
    z = nn.whiten(given, shrinkage=shrinkage, standardize=standardize, batch_dims=2)
    assert (z.shape, z.dtype, z.device) == (given.shape, given.dtype, given.device)
    wanted = [reference(rows, shrinkage, standardize)[0] for rows in x.reshape(4, 30, 4)]
    backend.assert_close(z, np.reshape(wanted, x.shape), atol=backend.pick(1e-12, 1e-5))


@pytest.mark.parametrize("odd", ["dead", "dependent in bfloat16", "huge", "constant"])
def test_an_odd_matrix_is_treated_as_it_is_alone(odd):
    x = torch.tensor(table(3, 16, 5)).float()
    x[1] = {
        "dead": x[1] * torch.tensor([1, 1, 0, 1, 1]),
        "dependent in bfloat16": (x[1] - x[1].mean(dim=1, keepdim=True)).bfloat16(),
        "huge": x[1] * 1e15,
        "constant": x[1] * 0,
    }[odd]
    x.requires_grad_()
    ours = nn.whiten(x, batch_dims=1)
    alone = torch.stack([xmsa.pca(rows, 5, whiten="zca").transform(rows) for rows in x])
    torch.testing.assert_close(ours, alone)
    gradients = [torch.autograd.grad(z.pow(3).sum(), x)[0] for z in (ours, alone)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@each_scaling
@pytest.mark.parametrize(
    ("shrinkage", "n"), [(0, 9), (0.3, 9), (0.3, 3), ("ledoit-wolf", 9), ("ledoit-wolf", 4)]
)
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # torch warns of its own use of it.
def test_gradients_of_a_stack(shrinkage, n, standardize):
    def whiten(x):
        return nn.whiten(x, shrinkage=shrinkage, standardize=standardize, batch_dims=1)

    x = torch.tensor(table(2, n, 5), requires_grad=True)
    assert torch.autograd.gradcheck(whiten, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(whiten, x, fast_mode=True)
    x, step = x.detach(), 1e-6 * torch.tensor(np.random.default_rng(1).normal(size=x.shape))
    difference = (whiten(x + step) - whiten(x - step)) / 2
    torch.testing.assert_close(torch.func.jvp(whiten, (x,), (step,))[1], difference, rtol=0, atol=1e-11)


@each_scaling
@each_shrinkage
@pytest.mark.parametrize("shape", [(30, 4), (5, 12)])
def test_shrinkage_of_any_range_has_the_same_values_and_gradient(shape, shrinkage, standardize):
    x = torch.tensor(table(*shape), requires_grad=True)
    results = [
        nn.whiten(x * unit, shrinkage=shrinkage, standardize=standardize) for unit in (1, 1e120, 1e-120)
    ]
    gradients = [torch.autograd.grad(z.pow(3).sum(), x)[0] for z in results]
    for z, gradient in zip(results, gradients, strict=True):
        assert_close(z.detach(), reference(x.detach().numpy(), shrinkage, standardize)[0])
        assert_close(gradient, gradients[0], 1e-9)


@each_scaling
@each_shrinkage
def test_shrinkage_beside_constant_columns(shrinkage, standardize):
    x = table(20, 5)
    x[:, 2] = 0.1
    live = [0, 1, 3, 4] if standardize else slice(None)
    rows, options = torch.tensor(x, requires_grad=True), {"shrinkage": shrinkage, "standardize": standardize}
    for z in (nn.whiten(rows, **options), nn.Whiten(**options).fit(rows)(rows)):
        assert_close(z.detach()[:, live], reference(x[:, live], shrinkage, standardize)[0])
        assert_close(z.detach()[:, 2], 0)
        assert torch.autograd.grad(z.pow(3).sum(), rows)[0].isfinite().all()
    collapsed = torch.ones(8, 4, requires_grad=True)
    z = nn.whiten(collapsed, **options)
    assert not z.any()
    assert not torch.autograd.grad(z.sum(), collapsed)[0].any()


@pytest.mark.parametrize("seed", range(12))
def test_ledoit_wolf_of_any_shape(seed):
    n, p = np.random.default_rng(seed).integers([3, 1], 14)
    x = table(n, p, seed=seed) if seed % 2 else np.random.default_rng(seed).normal(size=(n, p))
    rows = torch.tensor(x)
    for z in (nn.whiten(rows, shrinkage="ledoit-wolf"), nn.Whiten(shrinkage="ledoit-wolf").fit(rows)(rows)):
        assert_close(z, reference(x, "ledoit-wolf")[0])


def test_stacks_that_are_empty_or_of_other_dtypes():
    x = torch.tensor(table(2, 9, 3)).mul(4).round()
    assert nn.whiten(x[:0], batch_dims=1).shape == (0, 9, 3)
    wanted = nn.whiten(x, batch_dims=1)
    torch.testing.assert_close(nn.whiten(x.int(), batch_dims=1), wanted)
    torch.testing.assert_close(nn.whiten(x.bfloat16(), batch_dims=1), wanted.float())


def test_two_rows_get_no_shrinkage():
    x = torch.tensor(table(2, 5))
    assert_close(nn.whiten(x, shrinkage="ledoit-wolf"), nn.whiten(x), 1e-6)


@each_scaling
@each_shrinkage
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 2e-5)])
def test_a_module_shrinks_in_one_pass(shrinkage, standardize, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(xmsa._runtime.thresholds, "GATHERED_ENTRIES", (1, 1))
    x = table(60, 6)
    rows, new = (torch.tensor(a + 1e4).to(dtype) for a in (x[np.argsort(x[:, -1])], table(7, 6, seed=1)))
    wanted, intensity = reference(rows.double().numpy(), shrinkage, standardize, new.double().numpy())
    for source in (rows, iter(rows.split([1, 9, 0, 50]))):
        module = nn.Whiten(shrinkage=shrinkage, standardize=standardize).fit(source)
        fresh = nn.Whiten()
        fresh.load_state_dict(module.state_dict())
        assert {buffer.dtype for buffer in fresh.buffers()} == {dtype}
        assert_close(fresh(new), wanted, tolerance)
        if shrinkage == "ledoit-wolf":
            assert float(fresh.intensity) == pytest.approx(intensity, rel=tolerance)


def test_a_module_shrinks_what_else_it_is_fitted_to():
    x, new = table(5, 9), table(3, 9, seed=1)
    module = nn.Whiten(shrinkage=1e-6).fit(xmsa.moments(x))
    np.testing.assert_allclose(module(torch.tensor(new)), reference(x, 1e-6, new=new)[0], rtol=1e-6)
    lazy = pytest.importorskip("dask.array").from_array(x, chunks=(2, 9))
    module = nn.Whiten(shrinkage="ledoit-wolf").fit(lazy)
    assert_close(module(torch.tensor(new)), reference(x, "ledoit-wolf", new=new)[0])
    kept = nn.Whiten(0.9, method="pca", shrinkage=0.9).fit(x)
    assert kept.weight.shape[1] == xmsa.pca(x, 0.9).n_components < 5


def test_misuse_is_explained():
    x = torch.tensor(table(2, 3, 8, 2))
    for bad in (-0.1, 1.5, "oas", True, None, float("nan"), torch.tensor(0.5)):
        with pytest.raises(ValueError, match="shrinkage must be a number from 0 to 1"):
            nn.whiten(x, shrinkage=bad)
    with pytest.raises(ValueError, match="needs the rows"):
        nn.Whiten(shrinkage="ledoit-wolf").fit(xmsa.moments(x[0, 0]))
    with pytest.raises(ValueError, match="batch_dims must be a whole number from 0 to 2"):
        nn.whiten(x, batch_dims=3)
    x[1, 2, 5, 0] = torch.nan
    with pytest.raises(ValueError, match=r"matrix \[1, 2\] .*row 5, column 0.*the value\.$"):
        nn.whiten(x, batch_dims=2)
    with pytest.raises(ValueError, match=r"x has NaN .*row 45, column 0"):
        nn.Whiten(shrinkage="ledoit-wolf").fit(x)
