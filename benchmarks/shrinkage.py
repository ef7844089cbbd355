"""PLS, stepwise selection, and ridge with many targets or on small tensors."""

import contextlib
import functools
import io

import numpy as np
import torch
from sklearn.linear_model import Ridge

import xmsa

from .harness import Case, Contest, run
from .real_data import embeddings


def pls_by_cross_validation(noise):
    """Mixtures of 25 spectra. Both sides try 30 components."""
    from ikpls.fast_cross_validation.numpy import PLS

    rng = np.random.default_rng(0)
    n, p = 100_000, 500
    x = rng.standard_normal((n, 25)) @ rng.standard_normal((25, p))
    y = x[:, :20] @ rng.standard_normal(20) + 10 * rng.standard_normal(n)
    x += noise * rng.standard_normal((n, p))

    def squared_errors(true, predicted):
        return ((true - predicted) ** 2).sum(axis=(1, 2))

    def theirs(jobs):
        model = PLS(algorithm=2, scale_Y=False, copy=False)
        with contextlib.redirect_stdout(io.StringIO()):
            errors = model.cross_validate(x, y, 30, np.arange(n) % 10, squared_errors, n_jobs=jobs, verbose=0)
        return sum(errors.values())

    def check(ours, press):
        np.testing.assert_allclose(ours.path.press, press, rtol=1e-8)

    peers = {"ikpls": lambda: theirs(1), "ikpls, all cores": lambda: theirs(-1)}
    return Contest(lambda: xmsa.pls(x, y, max_components=30), peers, check)


def stepwise():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100_000, 50)) + rng.standard_normal((100_000, 1))
    y = x[:, ::5] @ np.linspace(0.1, 1, 10) + rng.standard_normal(100_000)

    def check(ours, full):
        assert set(range(0, 50, 5)) <= set(ours.selected)
        assert ours.aic < full.aic

    return Contest(lambda: xmsa.stepwise(x, y), {"one xmsa.ols": lambda: xmsa.ols(x, y)}, check)


def ridge_with_many_targets():
    x = embeddings()[:10_000]
    y = np.tanh(x @ np.random.default_rng(0).standard_normal((384, 1536), dtype=np.float32))

    def check(ours, theirs):
        np.testing.assert_allclose(ours.predict(x[:200]), theirs.predict(x[:200]), atol=1e-4)

    return Contest(lambda: xmsa.ridge(x, y), {"scikit-learn": lambda: Ridge().fit(x, y)}, check)


def ridge_with_gradient(dtype):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(256, 64, dtype=dtype, generator=generator, requires_grad=True)
    y = torch.randn(256, dtype=dtype, generator=generator)

    def plain():
        centred = x - x.mean(0)
        return torch.linalg.solve(
            centred.T @ centred + torch.eye(64, dtype=dtype), centred.T @ (y - y.mean())
        )

    return Contest(
        lambda: torch.autograd.grad(xmsa.ridge(x, y).coef.sum(), x),
        {"plain torch": lambda: torch.autograd.grad(plain().sum(), x)},
        torch.testing.assert_close,
    )


CASES = [
    Case("pls, 10-fold cross-validation, 100,000 x 500", functools.partial(pls_by_cross_validation, 1)),
    Case(
        "pls, 10-fold cross-validation, 100,000 x 500, collinear",
        functools.partial(pls_by_cross_validation, 0.02),
    ),
    Case("stepwise 100,000 x 50", stepwise, alike=False),
    Case("ridge, 10,000 x 384 embeddings, 1,536 targets", ridge_with_many_targets),
    *[
        Case(
            f"ridge, forward and backward, 256 x 64, {name}",
            functools.partial(ridge_with_gradient, getattr(torch, name)),
        )
        for name in ("float32", "float64")
    ],
]

if __name__ == "__main__":
    run(CASES)
