"""Stacks of small matrices, beside torch's batched operations on the same CPU tensors."""

import numpy as np
import torch

import xmsa

from .harness import Case, Contest, run


def stack(shape, dtype, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape).astype(dtype))


def close(ours, theirs):
    tolerance = 2e-3 if ours.dtype == torch.float32 else 1e-7
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


def cdist(shape, dtype, metric="euclidean"):
    x, y = stack(shape, dtype), stack(shape, dtype, seed=1)

    def cosine():
        return 1 - torch.nn.functional.normalize(x, dim=-1) @ torch.nn.functional.normalize(y, dim=-1).mT

    peers = {
        "euclidean": lambda: torch.cdist(x, y),
        "cityblock": lambda: torch.cdist(x, y, 1),
        "cosine": cosine,
    }
    return Contest(lambda: xmsa.cdist(x, y, metric), {"torch": peers[metric]}, close)


def cdist_gradient(shape, dtype):
    x, y = stack(shape, dtype).requires_grad_(), stack(shape, dtype, seed=1)
    return Contest(
        lambda: torch.autograd.grad(xmsa.cdist(x, y).sum(), x)[0],
        {"torch": lambda: torch.autograd.grad(torch.cdist(x, y).sum(), x)[0]},
        close,
    )


def pdist(shape, dtype):
    x, (i, j) = stack(shape, dtype), torch.triu_indices(shape[1], shape[1], 1)
    peers = {
        "torch, in a loop": lambda: torch.stack([torch.pdist(matrix) for matrix in x]),
        "torch, from cdist": lambda: torch.cdist(x, x)[:, i, j],
    }
    return Contest(lambda: xmsa.pdist(x), peers, close)


def on_one_thread(call):
    """Two threads make torch's small factorisations ten times slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return call()
    finally:
        torch.set_num_threads(threads)


def lstsq(shape, dtype, noise=1.0, normal_equations=False):
    a = stack(shape, dtype)
    b = a @ stack((shape[0], shape[2], 1), dtype, seed=1) + noise * stack((*shape[:2], 1), dtype, seed=2)

    def gels():
        return torch.linalg.lstsq(a, b, driver="gels").solution

    peers = {
        "torch": lambda: torch.linalg.lstsq(a, b).solution,
        "torch, gels": gels,
        "torch, gels on one thread": lambda: on_one_thread(gels),
    }
    if normal_equations:
        peers = {"torch, normal equations": lambda: torch.linalg.solve(a.mT @ a, a.mT @ b)}
    return Contest(lambda: xmsa.lstsq(a, b).solution, peers, close)


def zscore(shape, dtype):
    x = stack(shape, dtype)

    def by_means():
        centred = x - x.mean(-2, keepdim=True)
        return centred * (centred.square().sum(-2, keepdim=True) / (shape[1] - 1)).rsqrt()

    peers = {
        "torch": lambda: (x - x.mean(-2, keepdim=True)) / x.std(-2, keepdim=True),
        "torch, by sums": by_means,
    }
    return Contest(lambda: xmsa.zscore(x), peers, close)


def minmax(shape, dtype):
    x = stack(shape, dtype)

    def plain():
        low = x.amin(-2, keepdim=True)
        return (x - low) / (x.amax(-2, keepdim=True) - low)

    return Contest(lambda: xmsa.minmax(x), {"torch": plain}, close)


def case(name, build, shape, dtype, **options):
    title = f"{name}, {' x '.join(f'{size:,}' for size in shape)} {dtype}"
    return Case(title, lambda: build(shape, dtype, **options))


CASES = [
    found
    for dtype in ("float32", "float64")
    for found in (
        case("cdist", cdist, (64, 200, 32), dtype),
        case("cdist", cdist, (5000, 16, 3), dtype),
        case("cdist cityblock", cdist, (64, 200, 32), dtype, metric="cityblock"),
        case("cdist cosine", cdist, (64, 200, 32), dtype, metric="cosine"),
        case("cdist and its gradient", cdist_gradient, (64, 200, 32), dtype),
        case("pdist", pdist, (64, 200, 32), dtype),
        case("lstsq", lstsq, (1000, 100, 8), dtype),
        case("lstsq of an exact fit", lstsq, (1000, 100, 8), dtype, noise=0.0),
        case("lstsq beside the normal equations", lstsq, (1000, 100, 8), dtype, normal_equations=True),
        case("zscore", zscore, (64, 200, 32), dtype),
        case("zscore", zscore, (1000, 100, 8), dtype),
        case("minmax", minmax, (64, 200, 32), dtype),
    )
]

if __name__ == "__main__":
    run(CASES)
