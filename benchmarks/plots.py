"""Plots, from the call to the pixels: the dendrogram against SciPy's, and the others on 100,000 rows."""

import functools

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

import xmsa

from .data import clustered
from .harness import Case, Contest, run


def rendered(draw):
    def call():
        canvas = FigureCanvasAgg(Figure((8, 5)))
        draw(ax=(ax := canvas.figure.subplots()))
        canvas.draw()
        return ax

    return call


def same_heights(ours, theirs):
    def heights(ax):
        return np.sort([line[1, 1] for lines in ax.collections for line in lines.get_segments()])

    np.testing.assert_allclose(heights(ours), heights(theirs))


@functools.cache
def table(n):
    x = clustered(n, 4)
    return x, x.sum(axis=1) + np.random.default_rng(1).normal(size=n), xmsa.linkage(x, "ward")


def dendrogram(n, shown):
    tree = table(n)[2]
    ours = functools.partial(xmsa.plot.dendrogram, tree, max_leaves=shown)
    # Neither labels the leaves where the labels would overlap.
    theirs = functools.partial(hierarchy.dendrogram, tree.to_scipy(), shown, "lastp", no_labels=shown > 60)
    return Contest(rendered(ours), {"SciPy": rendered(theirs)}, same_heights)


def alone(name):
    x, y, tree = table(100_000)
    arguments = {
        "k_choice": lambda: [xmsa.choose_k(*table(5000)[::2])],
        "heatmap": lambda: [x, tree],
        "biplot": lambda: [xmsa.pca(x), x],
        "ranking": lambda: [xmsa.composite(x, 1)],
        "diagnostics": lambda: [xmsa.ols(x, y), x, y],
        "ridge_path": lambda: [xmsa.ridge(x, y, "gcv")],
        "pcr_path": lambda: [xmsa.pcr(x, y)],
        "pls_path": lambda: [xmsa.pls(x, y)],
        "vip": lambda: [xmsa.pls(x, y)],
        "stepwise_path": lambda: [xmsa.stepwise(x, y)],
    }.get(name, lambda: [xmsa.pca(x)])()
    return Contest(rendered(functools.partial(getattr(xmsa.plot, name), *arguments)))


CASES = [
    Case(f"plot.dendrogram, {shown:,} of {n:,} leaves", functools.partial(dendrogram, n, shown))
    for n, shown in [(30, 30), (5000, 5000), (100_000, 40)]
] + [
    Case(f"plot.{name}", functools.partial(alone, name)) for name in xmsa.plot.__all__ if name != "dendrogram"
]

if __name__ == "__main__":
    run(CASES)
