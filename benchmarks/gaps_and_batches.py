"""Missing values, small batches and small tensors, beside pandas and plain torch."""

import functools

import numpy as np
import pandas as pd
import torch

import xmsa
from benchmarks.harness import Case, Contest, run
from benchmarks.moments import agree


def pairwise(n, p):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    x[rng.random((n, p)) < 0.05] = np.nan
    frame = pd.DataFrame(x)
    return Contest(lambda: xmsa.moments(frame, missing="pairwise").corr, {"pandas": frame.corr}, agree)


def nothing_to_drop(n, p):
    x = np.random.default_rng(0).normal(size=(n, p))
    return Contest(
        lambda: xmsa.moments(x, missing="drop").cov, {"the default": lambda: xmsa.moments(x).cov}, agree
    )


def small_batches(n, p):
    batches = torch.randn(n, p, generator=torch.Generator().manual_seed(0)).split(64)

    def accumulate():
        sums, products = torch.zeros(p, dtype=torch.float64), torch.zeros(p, p, dtype=torch.float64)
        for batch in batches:
            wide = batch.double()
            sums += wide.sum(dim=0)
            products.addmm_(wide.T, wide)
        return (products - torch.outer(sums, sums) / n) / (n - 1)

    return Contest(lambda: xmsa.moments(iter(batches)).cov, {"addmm_ in float64": accumulate}, agree)


def plain_zscore(x):
    return (x - x.mean(dim=0)) / x.std(dim=0)


def plain_whiten(x):
    d = x - x.mean(dim=0)
    values, vectors = torch.linalg.eigh(d.T @ d / (len(x) - 1))
    return d @ (vectors * values.rsqrt() @ vectors.T)


def training_step(ours, plain):
    x, target = torch.randn(2, 256, 64, generator=torch.Generator().manual_seed(0))
    x.requires_grad_()

    def gradient(function):
        for _ in range(100):
            (found,) = torch.autograd.grad(function(x), x, target)
        return found

    return Contest(lambda: gradient(ours), {"plain torch": lambda: gradient(plain)}, agree)


def whitening_of_a_stack():
    x, target = torch.randn(2, 64, 200, 32, generator=torch.Generator().manual_seed(0))
    x.requires_grad_()

    def plain():
        d = x - x.mean(dim=1, keepdim=True)
        values, vectors = torch.linalg.eigh(d.mT @ d / 199)
        return torch.autograd.grad(d @ (vectors / values[:, None].sqrt() @ vectors.mT), x, target)[0]

    def ours():
        return torch.autograd.grad(xmsa.nn.whiten(x, batch_dims=1), x, target)[0]

    return Contest(ours, {"plain torch": plain}, agree)


CASES = [
    Case("pairwise correlations, 500,000 x 100 with 5% gaps", functools.partial(pairwise, 500_000, 100)),
    Case(
        'moments with missing="drop", 500,000 x 100 with no gaps',
        functools.partial(nothing_to_drop, 500_000, 100),
        alike=False,
    ),
    Case(
        "moments of tensors in batches of 64, 100,000 x 384", functools.partial(small_batches, 100_000, 384)
    ),
    Case(
        "zscore, forward and backward, 100 of 256 x 64",
        functools.partial(training_step, xmsa.zscore, plain_zscore),
    ),
    Case(
        "whitening, forward and backward, 100 of 256 x 64",
        functools.partial(training_step, xmsa.nn.whiten, plain_whiten),
    ),
    Case("whitening, forward and backward, a stack of 64 x 200 x 32", whitening_of_a_stack),
]

if __name__ == "__main__":
    run(CASES)
