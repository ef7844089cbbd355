"""Which plan a run gets, and that no plan changes the tree."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster import hierarchy

import xmsa
from tests.cluster.plans import ROUTES, planned
from tests.cluster.test_linkage import METHODS, SQUARED, blobs, exact_tree
from xmsa._cluster.lance_williams import RULES
from xmsa._cluster.plan import make_plan
from xmsa._distance.spaces import open_space


@pytest.mark.parametrize(
    ("method", "n", "p", "room", "policy", "source", "drivers"),
    [
        ("single", 9000, 2, 1e9, "always", "k-d tree", "boruvka"),
        ("single", 9000, 12, 1e9, "always", "points", "boruvka"),
        ("complete", 2501, 2, 1e9, "always", "k-d tree", "rounds, chains"),
        ("ward", 2501, 2, 1e9, "always", "k-d tree", "rounds, chains"),
        ("average", 2500, 2, 1e9, "always", "matrix", "chains"),
        ("average", 2500, 2, 1e9, "never", "matrix", "matrix rounds, chains"),
        ("average", 2501, 2, 1e9, "always", "members", "rounds, windows, chains"),
        ("complete", 1000, 2, 8e6, "always", "matrix", "chains"),
        ("complete", 1001, 2, 8e6, "always", "members", "rounds, windows, chains"),
        ("ward", 2500, 40, 1e9, "always", "centroids", "chains"),
        ("ward", 2500, 41, 1e9, "always", "matrix", "chains"),
        ("ward", 9000, 2, 1e9, "never", "centroids", "rounds, matrix rounds, chains"),
        ("median", 9000, 41, 1e9, "always", "matrix", "queue"),
        ("median", 9000, 41, 1e8, "never", "centroids", "queue"),
    ],
)
def test_the_rules_of_the_plan(method, n, p, room, policy, source, drivers):
    space, _ = open_space(blobs(n, p), "euclidean", {})
    with xmsa.kernel_policy(policy):
        plan = make_plan(space.squared() if method in SQUARED else space, RULES[method], math.inf, room)
    assert (plan.source, ", ".join(plan.drivers)) == (source, drivers)


@pytest.mark.parametrize(
    ("route", "method", "algorithm"),
    [
        ("stored", "single", "boruvka on points"),
        ("stored", "median", "queue on matrix"),
        ("staged", "ward", "rounds on centroids, rounds on matrix, chains on matrix"),
        ("never stored", "centroid", "queue on centroids"),
        ("stalled", "ward", "rounds on centroids, chains on centroids"),
        ("stalled", "average", "rounds on members, windows on members"),
    ],
)
def test_the_tree_says_what_ran(tmp_path, route, method, algorithm):
    x = blobs(70, 3)
    with xmsa.kernel_policy("never"):
        assert planned(**ROUTES[route])(x, method).algorithm == algorithm
        xmsa.save(planned(**ROUTES[route])(np.r_[x, x[:1]], method), tmp_path / "tree.npz")
    assert xmsa.load(tmp_path / "tree.npz").algorithm == f"equal rows, {algorithm}"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_older_tree_does_not_say(version):
    assert xmsa.load(Path(__file__).parents[1] / "saved" / version / "Tree.npz").algorithm is None


def test_by_default_a_small_job_uses_only_kernels_that_are_loaded():
    program = """
import sys, numpy as np, xmsa
from scipy.cluster import hierarchy
x = np.random.default_rng(0).normal(size=(3000, 2))
def run(n):
    tree = xmsa.linkage(x[:n])
    np.testing.assert_allclose(tree.to_scipy(), hierarchy.linkage(x[:n], "average"), rtol=1e-10)
    return tree.algorithm, "numba" in sys.modules
assert run(300) == ("rounds on matrix, chains on matrix", False)
assert run(3000) == ("rounds on members, rounds on matrix, chains on matrix", False)
with xmsa.kernel_policy("always"):
    run(300)
assert run(300) == ("chains on matrix", True)
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(xmsa.__file__).parents[1], check=True)


def random_plan(rng):
    sizes = {
        "matrix_clusters": [0, 10, 40],
        "few_clusters": [0, 12, 50],
        "host_clusters": [1, 8],
        "compacted_slots": [4, 100],
        "list_length": [1, 2, 5, 16],
        "centroid_columns": [0, 40],
        "stall_rounds": [1, 3, 12],
        "round_merges": [0, 10**6],
        "window_rows": [(2, 4), (6, 24)],
        "cell_size": [3, 10],
        "block_points": [4, 32],
        "stored_bound_columns": [0, 160],
        "tree_columns": [0, 2],
        "slow_rounds": [0, 2],
    }
    return {name: values[rng.integers(len(values))] for name, values in sizes.items() if rng.random() < 0.8}


def random_case(rng, method):
    """Rows, their metric and their tree: tied ones by the definition, and the others by SciPy."""
    if rng.random() < 0.4:
        x = rng.integers(rng.choice([2, 3, 6]), size=(rng.integers(5, 30), rng.integers(1, 6)))
        tree = exact_tree(tuple(map(tuple, x.tolist())), method).copy()
        tree[:, 2] **= 0.5 if method in SQUARED else 1
        return x, "euclidean" if method in SQUARED else "sqeuclidean", tree
    n = rng.integers(3, 160)
    x = blobs(n, rng.choice([1, 2, 12]), rng.integers(99)) * rng.lognormal(0, rng.choice([0.01, 1]), (n, 1))
    metric = "euclidean" if method in SQUARED else str(rng.choice(["euclidean", "sqeuclidean", "cityblock"]))
    return x, metric, hierarchy.linkage(x, method, metric)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("method", METHODS)
def test_random_plans_limits_and_heights(method, seed):
    rng = np.random.default_rng([seed, METHODS.index(method)])
    x, metric, expected = random_case(rng, method)
    height = rng.choice(expected[:, 2]) * (1 + 1e-9)
    made = np.argmax(np.r_[expected[:, 2], np.inf] > height)
    for policy in ("never", "always"):
        linkage = planned(**random_plan(rng))
        limit = [None, 0, 3e5][rng.integers(3)]
        with xmsa.kernel_policy(policy):
            whole = linkage(x, method, metric, memory_limit=limit)
            start = linkage(x, method, metric, memory_limit=limit, max_height=height)
        np.testing.assert_allclose(whole.to_scipy(), expected, rtol=1e-9, atol=1e-12)
        np.testing.assert_array_equal(start.merges, expected[:made, :2])
