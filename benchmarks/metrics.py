"""Gower's distance, the boolean metrics, gaps, and small tables with a gradient."""

import numpy as np
import pandas as pd
import torch
from scipy.spatial import distance

import xmsa

from . import data
from .distances import close
from .harness import Case, Contest, run


def gower(n):
    import gower

    rng = np.random.default_rng(0)
    x = pd.DataFrame(data.clustered(n, 12)).add_prefix("number ")
    for j in range(8):
        x[f"text {j}"] = pd.Series(rng.choice(list("abcde"), n), dtype=object)
    cells, is_text = x.to_numpy(), np.arange(20) >= 12
    peers = {"gower": lambda: gower.gower_matrix(cells, cat_features=is_text)}
    return Contest(lambda: xmsa.cdist(x, x, "gower"), peers, lambda ours, theirs: close(theirs, ours))


def table(metric, n, p, /, **params):
    x = data.clustered(n, p)
    x = (
        x
        if metric == "minkowski"
        else np.abs(x)
        if metric == "jensenshannon"
        else x > np.median(x, axis=1)[:, None]
    )
    return Contest(
        lambda: xmsa.pdist(x, metric, **params), {"SciPy": lambda: distance.pdist(x, metric, **params)}, close
    )


def gaps(n, p):
    from sklearn.metrics.pairwise import nan_euclidean_distances

    x = data.clustered(n, p)
    x[np.random.default_rng(0).random(x.shape) < 0.05] = np.nan
    peers = {"scikit-learn": lambda: nan_euclidean_distances(x)}
    return Contest(lambda: xmsa.cdist(x, x, missing="pairwise"), peers, close)


def small_gradient():
    x, y = (torch.tensor(data.noise(512, 64)[k::2], dtype=torch.float32, requires_grad=True) for k in (0, 1))

    def steps(cdist):
        return [torch.autograd.grad(cdist(x, y).sum(), (x, y))[0] for _ in range(100)][-1]

    return Contest(lambda: steps(xmsa.cdist), {"torch": lambda: steps(torch.cdist)}, close)


CASES = [
    Case("Gower distances, 4,000 x 20 of mixed types", lambda: gower(4000)),
    Case("pdist jensenshannon, 2,000 x 64", lambda: table("jensenshannon", 2000, 64)),
    *(
        Case(f"pdist {metric}, 4,000 x {p}", lambda metric=metric, p=p: table(metric, 4000, p))
        for metric in ("dice", "rogerstanimoto", "yule")
        for p in (10, 128)
    ),
    Case("pdist minkowski with p = 2.5, 2,000 x 64", lambda: table("minkowski", 2000, 64, p=2.5)),
    Case("cdist euclidean with 5% gaps, 5,000 x 20", lambda: gaps(5000, 20)),
    Case("cdist with gradient, 100 steps on 256 x 64 float32", small_gradient),
]

if __name__ == "__main__":
    run(CASES)
