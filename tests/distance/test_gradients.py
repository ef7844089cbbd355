"""The gradient of a large table comes from a formula. It agrees with autograd on the definition."""

from unittest import mock

import numpy as np
import pytest
import torch

import xmsa
from xmsa._distance import gradients as pullback
from xmsa._runtime import thresholds
from xmsa._runtime.kernels import kernel_policy


@pytest.fixture(autouse=True, params=["never", "always"])
def by_formula(request, monkeypatch):
    monkeypatch.setattr(thresholds, "RECORDED_TERMS", 0)
    monkeypatch.setattr(pullback, "tile_size", lambda _: 300)
    with kernel_policy(request.param):
        yield


def sample(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def defined(x, y, metric, w):
    gap = x[:, None] - y
    if metric == "cosine":
        return 1 - (x * w) @ y.T / ((x * x @ w)[:, None] * (y * y @ w)).sqrt()
    if metric == "euclidean":
        return torch.linalg.vector_norm(gap * w.sqrt(), dim=2)
    return (gap.abs() if metric == "cityblock" else gap**2) @ w


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "cityblock"])
def test_against_the_definition(monkeypatch, metric, weighted):
    monkeypatch.setattr(pullback, "_pull_back", formula := mock.Mock(wraps=pullback._pull_back))
    x, y = sample(70, 6), sample(45, 6, seed=1)
    x[3], y[4], x[:30, 0] = x[0], x[0], 1  # Equal rows, and equal values.
    x.requires_grad_(), y.requires_grad_()
    w = torch.arange(1.0, 7).double() if weighted else torch.ones(6).double()
    options, upper = {"w": w} if weighted else {}, tuple(torch.triu_indices(70, 70, 1))
    for ours, theirs, inputs in [
        (xmsa.cdist(x, y, metric, **options), defined(x, y, metric, w), (x, y)),
        (xmsa.cdist(x, x, metric, **options), defined(x, x, metric, w), x),
        (xmsa.pdist(x, metric, **options), defined(x, x, metric, w)[upper], x),
    ]:
        slope = sample(*ours.shape, seed=2)
        torch.testing.assert_close(
            *(torch.autograd.grad(d, inputs, slope) for d in (ours, theirs)), atol=1e-11, rtol=0
        )
    assert formula.call_count == 3


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
@pytest.mark.parametrize("close", [2, 60])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_close_rows_far_from_the_origin(metric, close, dtype):
    far = 1e4 if dtype == torch.float32 else 1e11
    x = torch.cat([far + sample(close, 6), far * sample(90, 6, seed=1)]).to(dtype).requires_grad_()
    wide, slope = x.detach().double().requires_grad_(), torch.zeros(len(x), len(x), dtype=dtype)
    slope[:close, :close] = 1
    (ours,) = torch.autograd.grad(xmsa.cdist(x, x, metric), x, slope)
    (theirs,) = torch.autograd.grad(defined(wide, wide, metric, torch.ones(6).double()), wide, slope.double())
    tolerance = 30 * torch.finfo(dtype).eps * float(theirs.abs().max())
    torch.testing.assert_close(ours.double(), theirs, atol=tolerance, rtol=0)


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "mahalanobis", "cityblock"])
def test_second_derivatives_and_batches_of_gradients(metric):
    x = sample(7, 3).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x: xmsa.pdist(x, metric), x, check_batched_grad=True, fast_mode=True
    )
    assert torch.autograd.gradgradcheck(lambda x: xmsa.cdist(x[:3], x[3:], metric) ** 2, x, fast_mode=True)


def test_function_transforms_and_autocast():
    x = sample(20, 6).float().requires_grad_()
    expected = torch.autograd.grad(torch.pdist(x).sum(), x)[0]
    torch.testing.assert_close(torch.func.grad(lambda x: xmsa.pdist(x).sum())(x), expected)
    with torch.autocast("cpu"):
        torch.testing.assert_close(torch.autograd.grad(xmsa.pdist(x).sum(), x)[0], expected)


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("cityblock", 1)])
def test_a_table_can_be_written_to_and_used_twice(backend64, metric, p):
    if not torch.is_tensor(x := backend64.array(sample(20, 6).numpy())):
        pytest.skip("only tensors have gradients")
    d = xmsa.cdist(x.requires_grad_(), x, metric).fill_diagonal_(9).mul_(2)
    expected = torch.autograd.grad(4 * torch.pdist(x, p).sum(), x)
    for _ in range(2):
        torch.testing.assert_close(torch.autograd.grad(d.sum(), x, retain_graph=True), expected)


def test_city_block_gradient_across_parts_of_the_targets(monkeypatch):
    monkeypatch.setattr(thresholds, "CACHED_TARGET_BYTES", 0)
    monkeypatch.setattr(thresholds, "LEAST_BLOCK_ROWS", 5)
    x, y = sample(9, 3).requires_grad_(), sample(99, 3, seed=1).requires_grad_()
    tables, slope = (xmsa.cdist(x, y, "cityblock"), torch.cdist(x, y, 1)), sample(9, 99, seed=2)
    torch.testing.assert_close(*(torch.autograd.grad(d, (x, y), slope) for d in tables))


def test_the_gradient_keeps_its_digits_at_every_degree_of_cancellation():
    x = sample(40, 6).requires_grad_()
    y = x.detach() + torch.logspace(-12, 0, 40).double()[:, None] * sample(40, 6, seed=1)
    (found,) = torch.autograd.grad(xmsa.cdist(x, y).diagonal().sum(), x)
    torch.testing.assert_close(found, (x - y) / (x - y).norm(dim=1, keepdim=True), atol=1e-12, rtol=0)
