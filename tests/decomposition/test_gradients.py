"""Gradients through principal components and whitening."""

import numpy as np
import pytest

import xmsa

torch = pytest.importorskip("torch")


def tensor(shape, seed=0, dtype=torch.float64):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape), dtype=dtype, requires_grad=True)


@pytest.mark.parametrize("shape", [(7, 3), (4, 6)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("whiten", [False, True, "zca"])
def test_first_and_second_derivatives(shape, standardize, whiten):
    new = tensor((2, shape[1]), seed=1).detach()

    def outputs(x):
        fit = xmsa.pca(x, 2, standardize=standardize, whiten=whiten)
        scores = fit.transform(new)
        parts = [fit.eigenvalues, fit.explained_ratio, fit.components, fit.loadings, scores, fit.transform(x)]
        parts += [fit.inverse_transform(scores), fit.hotelling_t2(new), fit.reconstruction_error(new)]
        return torch.cat([part.flatten() for part in parts])

    assert torch.autograd.gradcheck(outputs, tensor(shape), fast_mode=True)
    assert torch.autograd.gradgradcheck(outputs, tensor(shape), fast_mode=True)


@pytest.mark.parametrize("shape", [(9, 3), (4, 5)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("whiten", [True, "zca"])
def test_two_dead_features(shape, standardize, whiten):
    def whitened(x):
        fit = xmsa.pca(x, x.shape[1], standardize=standardize, whiten=whiten)
        return torch.cat([fit.transform(x), fit.loadings])

    def pad(live):
        return torch.nn.functional.pad(live, (1, 1), value=0.1)

    assert torch.autograd.gradcheck(lambda live: whitened(pad(live)), tensor(shape), fast_mode=True)
    x = pad(tensor(shape)).detach().requires_grad_()
    whitened(x).sin().sum().backward()
    assert x.grad.isfinite().all()


def test_whitening_at_equal_eigenvalues():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
    x = torch.tensor(np.r_[np.diag([1, 1, 2]), -np.diag([1, 1, 2])] @ axes, requires_grad=True)
    new = tensor((2, 3)).detach()
    assert torch.autograd.gradcheck(lambda x: xmsa.pca(x, whiten="zca").transform(x), x)
    assert torch.autograd.gradcheck(lambda x: xmsa.pca(x, whiten=True).transform(new).square().sum(1), x)


@pytest.mark.parametrize("rows", [64, 600])
@pytest.mark.parametrize("whiten", [True, "zca"])
def test_a_float32_training_step(rows, whiten):
    def gradient(dtype, autocast):
        x = tensor((rows, 384), dtype=torch.float32).detach().to(dtype)
        x[:, 5:7] = 0
        x[1] = x[0]
        x.requires_grad_()
        with torch.autocast("cpu", enabled=autocast):
            white = xmsa.pca(x, 384, whiten=whiten).transform(x)
        assert (white.shape, white.dtype) == (x.shape, dtype)
        (white @ white.T * tensor((rows, rows), 1, dtype).detach()).sum().backward()
        return x.grad

    exact = gradient(torch.float64, False)
    torch.testing.assert_close(
        gradient(torch.float32, True).double(), exact, rtol=0, atol=0.02 * exact.abs().max()
    )


def test_composite_and_kmo():
    x = (tensor((9, 1)) + 0.3 * tensor((9, 3), 1)).detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: xmsa.composite(x, 1, kinds="min").scores, x, fast_mode=True)
    assert torch.autograd.gradcheck(lambda x: xmsa.kmo(x).per_variable, x, fast_mode=True)
    assert "Sign flips" in xmsa.composite(x, 1, bootstrap=3).summary()
    assert "Loadings" in xmsa.pca(x, "parallel").summary()


@pytest.mark.parametrize("method", ["ml", "minres", "principal"])
def test_factor_fits_detach_but_scores_do_not(method):
    x = tensor((20000, 1)) + tensor((20000, 4), 1)
    fit = xmsa.factor(x, method=method)
    assert not any(array.requires_grad for array in (fit.loadings, fit.mean, fit.scale, fit.uniquenesses))
    (gradient,) = torch.autograd.grad(fit.transform(x).sum(), x)
    torch.testing.assert_close(gradient[0], fit.regression_weights[:, 0] / fit.scale)
    assert not xmsa.rotate(x[:9]).loadings.requires_grad


def test_a_second_derivative_is_refused_at_equal_eigenvalues():
    x = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]], dtype=torch.float64, requires_grad=True)
    loss = xmsa.pca(x, whiten="zca").transform(x).exp().sum()
    (gradient,) = torch.autograd.grad(loss, x, create_graph=True)
    with pytest.raises(xmsa.InputError, match="equal eigenvalues"):
        gradient.square().sum().backward()
