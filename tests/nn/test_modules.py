"""The PyTorch modules, against plain NumPy formulas."""

import copy
import io

import numpy as np
import pytest

import xmsa

torch = pytest.importorskip("torch")
nn = xmsa.nn

MODULES = {
    "standardize": lambda: nn.Standardize(),
    "pca": lambda: nn.PCA(3),
    "whiten": lambda: nn.Whiten(),
    "probe": lambda: nn.LinearProbe(0.5),
}
each_module = pytest.mark.parametrize("name", MODULES)


def data(n=200, offset=0.0, dtype=torch.float64):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(n, 5)) @ (np.eye(5) + 0.3 * rng.normal(size=(5, 5)))
    y = x @ rng.normal(size=(5, 2)) + rng.normal(size=(n, 2))
    return torch.tensor(x + offset).to(dtype), torch.tensor(y).to(dtype)


def fitted(name, x, y):
    return MODULES[name]().fit(*((x, y) if name == "probe" else (x,)))


def expected(name, x, y, new=None):
    x, y = x.double().numpy(), y.double().numpy()
    centred, rows = x - x.mean(0), (x if new is None else new.double().numpy()) - x.mean(0)
    values, vectors = np.linalg.eigh(np.cov(centred.T))
    vectors *= np.sign(vectors.sum(0))
    return {
        "standardize": rows / centred.std(0, ddof=1),
        "pca": rows @ vectors[:, :1:-1],
        "whiten": rows @ (vectors / np.sqrt(values)) @ vectors.T,
        "probe": rows @ np.linalg.solve(centred.T @ centred + 0.5 * np.eye(5), centred.T @ y) + y.mean(0),
    }[name]


def assert_close(actual, wanted, tolerance):
    np.testing.assert_allclose(actual.detach().double().numpy(), wanted, rtol=0, atol=tolerance)


@each_module
@pytest.mark.parametrize(("dtype", "offset", "tolerance"), [("float64", 1e3, 1e-10), ("float32", 1e4, 2e-5)])
@pytest.mark.parametrize("n", [200, 60_000])
def test_values_with_leading_dimensions(name, dtype, offset, tolerance, n):
    x, y = data(n, offset, getattr(torch, dtype))
    module = fitted(name, x.reshape(4, -1, 5), y.reshape(4, -1, 2))
    out = module(x.reshape(2, 2, -1, 5))
    assert out.dtype == x.dtype
    assert out.shape[:3] == (2, 2, n // 4)
    assert_close(out.reshape(n, -1), expected(name, x, y), tolerance * (1 + (n > 200)))
    assert_close(module(x[7]), out.reshape(n, -1)[7].numpy(), tolerance)
    assert module(x[:0]).shape == (0, out.shape[-1])
    assert {buffer.dtype for buffer in module.buffers()} == {x.dtype}
    assert not list(module.parameters())


@each_module
@pytest.mark.parametrize("shape", [(200,), (50, 4)])
def test_fit_from_a_loader(name, shape):
    x, y = data()
    dataset = torch.utils.data.TensorDataset(x.reshape(*shape, 5), y.reshape(*shape, 2))
    loader = torch.utils.data.DataLoader(dataset, batch_size=7)
    for source in (loader, list(loader)):
        assert_close(MODULES[name]().fit(source)(x), expected(name, x, y), 1e-11)


@each_module
def test_state_loads_into_a_fresh_model(name):
    x, y = data(offset=1e9)
    model, file = torch.nn.Sequential(fitted(name, x, y)), io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    state = torch.load(file, weights_only=True)
    for module in (MODULES[name](), fitted(name, *data(dtype=torch.float32))):
        other = torch.nn.Sequential(module)
        other.load_state_dict(state)
        assert torch.equal(other(x), model(x))
    with pytest.raises(RuntimeError, match="size mismatch"):
        torch.nn.Sequential(fitted(name, x[:, :4], y)).load_state_dict(state)
    assert torch.equal(copy.deepcopy(model)(x), model(x))


@each_module
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_keeps_a_large_mean(name, dtype):
    x, y = data(offset=1e5 + 0.3, dtype=torch.float32)
    model = torch.nn.Sequential(fitted(name, x, y)).to(dtype).to("cpu")
    out, wanted = model(x), expected(name, x, y)
    assert out.dtype == dtype
    assert_close(out, wanted, torch.finfo(dtype).eps * np.abs(wanted).max())
    assert_close(model.float()(x), wanted, 2e-5)
    assert model(x.to(torch.bfloat16)).dtype == torch.float32


@each_module
def test_buffers_follow_the_module(name):
    x, y = data(offset=1e9)
    module = fitted(name, x, y).float()
    assert {buffer.dtype for buffer in module.buffers()} == {torch.float32}
    assert_close(module(x), expected(name, x, y), 1e-4)
    assert {buffer.dtype for buffer in module.double().buffers()} == {torch.float64}
    assert module.to("meta")(x.to("meta")).device.type == "meta"


@each_module
def test_forward_is_one_exact_graph_under_any_setting(name):
    x, y = data(offset=1e4, dtype=torch.float32)
    torch.compiler.reset()
    module, wanted = fitted(name, x, y), expected(name, x, y)
    graphs = []
    compiled = torch.compile(module, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    assert_close(compiled(x), wanted, 2e-5)
    with torch.autocast("cpu"):
        assert_close(compiled(x), wanted, 2e-5)
        assert_close(module(x), wanted, 2e-5)
    torch.set_float32_matmul_precision("medium")
    try:
        assert_close(compiled(x), wanted, 2e-5)
        assert_close(module(x), wanted, 2e-5)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert ["double" in graph.code for graph in graphs[::2]] == [False, name != "standardize"]


@each_module
def test_gradients_pass_through_but_not_into_the_fit(name):
    x, y = data(60_000)
    with torch.inference_mode():
        module = fitted(name, x, y)
    assert torch.autograd.gradcheck(module, x[:3].clone().requires_grad_())
    assert module(x.requires_grad_()).requires_grad
    assert not any(buffer.requires_grad for buffer in fitted(name, x, y).buffers())
    assert torch.allclose(torch.vmap(module)(x.detach()[None])[0], module(x))


@pytest.mark.parametrize("name", ["whiten", "pca", "probe"])
@pytest.mark.parametrize("fitted_in", [torch.float32, torch.float64])
def test_float32_scores_are_right_beside_a_huge_row(name, fitted_in):
    x, y = data(dtype=torch.float32)
    x[3] = 1e9
    wanted = fitted(name, x.double(), y.double())(x.double())
    module = fitted(name, x.to(fitted_in), y.to(fitted_in))
    fresh, used = MODULES[name](), fitted(name, *data(dtype=torch.float32))
    for other in (fresh, used):
        other.load_state_dict(module.state_dict())
    ordinary = torch.arange(len(x)) != 3
    for each in (module, fresh, used, copy.deepcopy(module).float()):
        assert each(x).dtype == torch.float32
        torch.testing.assert_close(each(x)[ordinary].double(), wanted[ordinary], rtol=1e-4, atol=1e-4)
    plain = fitted(name, *data(dtype=torch.float32))
    assert "weight_remainder" not in plain.state_dict()
    module.load_state_dict(plain.state_dict())
    torch.testing.assert_close(module(x)[ordinary], plain(x)[ordinary])


@pytest.mark.parametrize("case", ["plain", "offset", "equal eigenvalues", "dependent in bfloat16"])
def test_a_small_batch_is_whitened_as_pca_does_it(case):
    x = data(16)[0]
    if case == "equal eigenvalues":
        x = nn.whiten(x)
    elif case == "dependent in bfloat16":
        x = (x - x.mean(dim=1, keepdim=True)).bfloat16().float()
    x = (x + 1e9 * (case == "offset")).requires_grad_()
    ours, general = nn.whiten(x), xmsa.pca(x, 5, whiten="zca").transform(x)
    torch.testing.assert_close(ours, general, rtol=0, atol=1e-6)
    gradients = [torch.autograd.grad(z.pow(3).sum(), x)[0] for z in (ours, general)]
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-5)
    if case in ("plain", "equal eigenvalues"):
        assert torch.autograd.gradgradcheck(nn.whiten, x, fast_mode=True)


def test_whitening_within_a_training_step():
    x, y = data(12)
    assert_close(nn.whiten(x.reshape(3, 4, 5)).reshape(12, 5), expected("whiten", x, y), 1e-11)
    assert torch.autograd.gradcheck(nn.whiten, x.clone().requires_grad_())
    layer = torch.nn.Linear(5, 6)
    with torch.autocast("cpu"):
        z = nn.whiten(layer(data(dtype=torch.float32)[0]) * torch.tensor([1, 1, 1, 1, 0, 0]).bfloat16())
    z.pow(3).mean().backward()
    assert_close(z.T.cov(), np.diag([1, 1, 1, 1, 0, 0]), 1e-3)
    assert layer.weight.grad.isfinite().all()
    assert layer.weight.grad.abs().sum() > 0
    for collapsed in (torch.ones(8, 4, requires_grad=True), torch.ones(4, 8, requires_grad=True)):
        assert not nn.whiten(collapsed).any()
        assert not torch.autograd.grad(nn.whiten(collapsed).sum(), collapsed)[0].any()


def test_probe_options():
    x, y = data()
    plain = nn.LinearProbe(0, intercept=False).fit(x, y[:, 0])
    assert_close(plain(x), x.numpy() @ np.linalg.lstsq(x.numpy(), y[:, 0].numpy())[0], 1e-11)
    labels = torch.bucketize(y[:, 0].contiguous(), torch.tensor([-1.0, 1.0]))
    one_hot = torch.nn.functional.one_hot(labels)
    batches = [(x[:90], labels[:90]), (x[90:], labels[90:])]
    assert_close(nn.LinearProbe(0.5, n_classes=3).fit(batches)(x), expected("probe", x, one_hot), 1e-11)


def test_misuse_is_explained():
    x, y = data()
    with pytest.raises(RuntimeError, match="Whiten is not fitted"):
        nn.Whiten()(x)
    with pytest.raises(ValueError, match="last dimension of 5"):
        nn.Standardize().fit(x)(x[:, :1])
    with pytest.raises(TypeError, match="must be a tensor"):
        nn.PCA().fit(x.numpy())(x.numpy())
    with pytest.raises(ValueError, match="labels from 0 to 2"):
        nn.LinearProbe(n_classes=3).fit(x, torch.arange(200))
    with pytest.raises(TypeError, match="y is missing"):
        nn.LinearProbe().fit([x, x])
    with pytest.raises(ValueError, match=r"targets for \(50, 4\)"):
        nn.LinearProbe().fit(x.reshape(50, 4, 5), y.reshape(4, 50, 2))
    with pytest.raises(RuntimeError, match="size mismatch"):
        nn.PCA(2).load_state_dict(nn.PCA(3).fit(x).state_dict())
    assert repr(nn.Standardize()) == "Standardize(correction=1, unfitted)"


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("whiten", [False, True, "zca"])
def test_the_inverse_gives_the_nearest_rows_of_that_rank(standardize, whiten):
    x = data(offset=1e3)[0]
    mean, scale = x.mean(dim=0), x.std(dim=0) if standardize else 1
    u, s, vt = torch.linalg.svd((x - mean) / scale, full_matrices=False)
    options = {"standardize": standardize}
    module = nn.Whiten(2, **options) if whiten == "zca" else nn.PCA(2, whiten=whiten, **options)
    rebuilt = module.inverse(module.fit(x)(x.reshape(4, 50, 5)))
    assert_close(rebuilt.reshape(200, 5), u[:, :2] * s[:2] @ vt[:2] * scale + mean, 1e-10)
    assert torch.autograd.gradcheck(module.inverse, module(x[:2]).requires_grad_())


def test_a_full_map_is_undone():
    x = data(offset=1e4, dtype=torch.float32)[0]
    for module in (nn.Standardize(), nn.PCA(), nn.Whiten(), nn.Whiten(shrinkage=0.5)):
        assert torch.equal(module.fit(x).inverse(module(x)), x)
        with pytest.raises(ValueError, match=r"z has shape .* last dimension of 5"):
            module.inverse(x[:, :2])


def test_a_state_without_an_inverse_loads():
    x = data()[0]
    module, fresh = nn.PCA(3).fit(x), nn.PCA(3)
    fresh.load_state_dict({name: module.state_dict()[name] for name in ("mean", "remainder", "weight")})
    assert torch.equal(fresh(x), module(x))
    with pytest.raises(RuntimeError, match="fit it again"):
        fresh.inverse(fresh(x))


@each_module
def test_batches_may_be_dicts(name):
    x, y = data()
    items = [
        {"id": "a", "h": a, "t": b} for a, b in zip(x.reshape(50, 4, 5), y.reshape(50, 4, 2), strict=True)
    ]
    loader = torch.utils.data.DataLoader(items, batch_size=7)
    keys = {"key": "h", "y_key": "t"} if name == "probe" else {"key": "h"}
    for source in (loader, list(loader), {"h": x, "t": y.numpy()}):
        assert_close(MODULES[name]().fit(source, **keys)(x), expected(name, x, y), 1e-11)
    with pytest.raises(ValueError, match=r"key is missing.*'id', 'h', 't'"):
        MODULES[name]().fit(loader)
    with pytest.raises(ValueError, match="lacks the key 'x'"):
        MODULES[name]().fit(loader, key="x")
    for source in (x, [(x, y)]):
        with pytest.raises(TypeError, match="batches that are dicts"):
            MODULES[name]().fit(source, **keys)
    with pytest.raises(TypeError, match=r"batch\[key\] for batch in x"):
        xmsa.pca(loader)


def test_targets_may_be_numpy_arrays_or_lists():
    x, y = data()
    for targets in (y.numpy(), y.tolist()):
        for given in ((x, targets), ([(x[:90], targets[:90]), (x[90:], targets[90:])],)):
            assert_close(nn.LinearProbe(0.5).fit(*given)(x), expected("probe", x, y), 1e-11)
