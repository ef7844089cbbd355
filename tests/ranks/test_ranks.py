"""`xmsa.distributed.linkage` and `neighbors`, between real processes over gloo on loopback."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.cluster import hierarchy
from scipy.spatial import distance

import xmsa
from tests.ranks import cases
from tests.ranks.cases import FRAME, GAPS, LARGE, MIXED, REFUSALS, SEARCHES, TREES, WEIGHTS, X
from tests.ranks.program import TIMEOUT


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("ranks")
    settings = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(Path(xmsa.__file__).parents[1]),
    }
    subprocess.run(
        [sys.executable, "-m", "tests.ranks.program"], cwd=path, env=settings, timeout=400, check=True
    )
    return path


@pytest.fixture(scope="module", params=[2, 3], ids="{} ranks".format)
def outcomes(request, folder):
    size = request.param
    return [pickle.loads((folder / f"{rank} of {size}").read_bytes()) for rank in range(size)]


def results(outcomes, *name):
    found = [of_rank[name] for of_rank in outcomes]
    for result in found:
        if isinstance(result, Exception):
            raise result
    return found


def assert_one_tree(trees, expected, rtol=1e-12):
    for tree in trees:
        np.testing.assert_array_equal(tree.merges, expected.merges)
        np.testing.assert_array_equal(tree.heights, trees[0].heights)
        np.testing.assert_allclose(tree.heights, expected.heights, rtol=rtol)
        assert tree.names == expected.names


@pytest.mark.parametrize("name", TREES)
def test_every_rank_gets_the_tree_of_one_process(outcomes, name):
    job, trees = TREES[name], results(outcomes, "tree", name)
    assert_one_tree(trees, xmsa.linkage(job.x, job.method, job.metric))
    assert job.algorithm in trees[0].algorithm
    if np.any(job.x % 1):  # SciPy has another rule for ties.
        expected = hierarchy.linkage(job.x, job.method, job.metric)
        np.testing.assert_allclose(trees[-1].to_scipy(), expected, rtol=1e-9)


@pytest.mark.parametrize("name", SEARCHES)
def test_every_rank_gets_the_neighbours_of_all_rows(outcomes, name):
    x, y, options, _ = SEARCHES[name]
    metric = options.get("metric", "euclidean")
    d = -x @ x.T if metric == "inner_product" else distance.cdist(x, x if y is None else y, metric)
    if y is None:
        np.fill_diagonal(d, np.inf)
    order = d.argsort(axis=1, stable=True)
    d = np.take_along_axis(d, order, 1)
    wanted = (d <= options.get("radius", np.inf)) & (np.arange(d.shape[1]) < options.get("k", np.inf))
    for found in results(outcomes, "search", name):
        np.testing.assert_array_equal(found.counts, wanted.sum(axis=1))
        np.testing.assert_array_equal(found.indices.ravel(), order[wanted])
        np.testing.assert_allclose(found.distances.ravel(), d[wanted], rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "alone"),
    [
        ("unequal memory", lambda: xmsa.linkage(LARGE, "ward")),
        ("None", lambda: xmsa.linkage(X)),
        ("weights", lambda: xmsa.linkage(X, "ward", "seuclidean", weights=WEIGHTS, max_height=2)),
        ("frames", lambda: xmsa.linkage(FRAME)),
        ("scaled frames", lambda: xmsa.linkage(xmsa.zscore(FRAME))),
        ("gower", lambda: xmsa.linkage(MIXED, metric="gower")),
        ("dropped", lambda: xmsa.linkage(GAPS, missing="drop")),
        ("precomputed", lambda: xmsa.linkage(X)),
    ],
)
def test_inputs_and_options(outcomes, name, alone):
    assert_one_tree(results(outcomes, "other", name), alone())


def test_each_rank_keeps_its_library(outcomes):
    trees = results(outcomes, "other", "libraries")
    assert_one_tree(trees, xmsa.linkage(X.astype("float32")), rtol=1e-6)
    assert [tree.heights.dtype for tree in trees[:2]] == [torch.float32, np.float32]


def test_the_ranks_together_measure_each_pair_once(outcomes):
    alone = cases.products_measured(lambda: xmsa.neighbors(LARGE, k=3))
    assert 0.5 < alone / len(LARGE) ** 2 < 0.6
    np.testing.assert_allclose(
        results(outcomes, "other", "products measured"), alone / len(outcomes), rtol=0.1
    )


@pytest.mark.parametrize("name", REFUSALS)
def test_an_error_is_raised_on_every_rank(outcomes, name):
    _, kind, pattern = REFUSALS[name]
    for of_rank in outcomes:
        assert isinstance(error := of_rank["refusal", name], kind)
        assert re.search(pattern, str(error))


@pytest.mark.parametrize("name", ["text", "memory", "midway"])
def test_the_others_learn_which_rank_failed(outcomes, name):
    assert str(outcomes[0]["refusal", name]).startswith(f"On rank {len(outcomes) - 1}: ")


@pytest.mark.parametrize("rank", [0, 1])
def test_a_lost_rank_is_an_error_without_waiting_for_the_timeout(folder, rank):
    error, seconds = pickle.loads((folder / f"{rank} left").read_bytes())
    assert isinstance(error, RuntimeError)
    assert "lost contact" in str(error)
    assert seconds < TIMEOUT.total_seconds()


def test_a_process_group_is_needed():
    with pytest.raises(RuntimeError, match="init_process_group"):
        xmsa.distributed.linkage(X)
