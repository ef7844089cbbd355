"""Linkage in few columns, on other shapes than clusters in the plane."""

import numpy as np
import quitefastmst

import xmsa

from . import data
from .harness import Case, Contest
from .linkage import same_heights

SHAPES = {
    "600,000 x 2 uniform": lambda: np.random.default_rng(0).random((600_000, 2)),
    "250,000 x 2 grid": lambda: data.grid(250_000),
    "200,000 x 3": lambda: data.clustered(200_000, 3),
    "50,000 x 6": lambda: data.clustered(50_000, 6),
}


def beside_a_spanning_tree(method, name):
    def build():
        x = SHAPES[name]()
        check = same_heights if method == "single" else None
        return Contest(
            lambda: xmsa.linkage(x, method), {"quitefastmst": lambda: quitefastmst.mst_euclid(x)}, check
        )

    return Case(f"linkage {method}, {name}", build, alike=method == "single")


CASES = [beside_a_spanning_tree(method, name) for name in SHAPES for method in ("single", "ward", "complete")]
