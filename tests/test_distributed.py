"""Dask collections, a cluster of processes on loopback, and torch.distributed."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import xmsa
from tests import hard_tables
from tests.summaries import joint_moments
from xmsa.distributed import all_reduce

RNG = np.random.default_rng(0)
X, Y, WEIGHTS = RNG.normal(size=(200, 3)) + 1e4, RNG.normal(size=200), RNG.integers(0, 4, 200)
Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
FRAME = pd.DataFrame(np.c_[X, Y, WEIGHTS], columns=[*"abc", "y", "w"])
UNEVEN = (0, 1, 70, 0, 3, *[9] * 14)


def lazy_array(x=X):
    return da.from_array(x, chunks=(UNEVEN, (2, 1)))


def lazy_frame(frame=FRAME):
    parts = [frame.iloc[end - n : end] for n, end in zip(UNEVEN, np.cumsum(UNEVEN), strict=True)]
    return dd.from_map(lambda k: parts[k], range(len(parts)), meta=frame[:0])


def assert_cov(result, x, weights=None):
    assert type(result.cov) is np.ndarray
    np.testing.assert_allclose(result.cov, np.cov(x.T, fweights=weights), rtol=1e-10)


def test_arrays_and_frames_with_uneven_and_empty_blocks():
    assert_cov(xmsa.moments(lazy_array()), X)
    result = xmsa.moments(lazy_frame()[["c", "a"]])
    assert (result.n, result.columns) == (200, ("c", "a"))
    assert_cov(result, X[:, [2, 0]])
    filtered = lazy_array()[lazy_array()[:, 0] > 1e4]
    assert_cov(xmsa.moments(filtered), X[X[:, 0] > 1e4])


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: (lazy_array(), da.from_array(Y, chunks=50), WEIGHTS.tolist()),
        lambda: (lazy_array(), Y, da.from_array(WEIGHTS, chunks=33)),
        lambda: (lazy_frame()[[*"abc"]], lazy_frame()["y"], lazy_frame()["w"]),
        lambda: (lazy_frame()[[*"abc"]], FRAME["y"], da.from_array(WEIGHTS, chunks=33)),
    ],
)
def test_responses_and_weights_are_aligned(arguments):
    assert_cov(joint_moments(*arguments()), np.c_[X, Y], WEIGHTS)


def test_columns_of_parquet_files(tmp_path):
    dd.from_pandas(FRAME, npartitions=6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    assert_cov(joint_moments(frame[[*"abc"]], frame["y"]), np.c_[X, Y])


def test_each_block_is_read_once_and_transform_reads_none():
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    source = da.from_array(np.c_[X, Y], chunks=(50, 4)).map_blocks(read, meta=X[:0])
    joint_moments(source[:, :3], source[:, 3])
    assert reads == [50] * 4
    scores = xmsa.scaler(X).transform(source[:, :3])
    assert (type(scores), scores.shape, scores.dtype, len(reads)) == (da.Array, (200, 3), X.dtype, 4)
    np.testing.assert_allclose(scores[:50].compute(), Z[:50], atol=1e-10)
    assert len(reads) == 5


def test_scaling_stays_lazy():
    np.testing.assert_allclose(xmsa.zscore(lazy_array()).compute(), Z, atol=1e-10)
    np.testing.assert_array_equal(xmsa.minmax(lazy_frame()).compute(), xmsa.minmax(FRAME))
    fit = xmsa.scaler(FRAME[[*"cab"]])
    np.testing.assert_allclose(fit.transform(lazy_frame()).compute(), Z[:, [2, 0, 1]], atol=1e-10)
    assert xmsa.zscore(lazy_array(X.astype("float32"))).dtype == np.float32


def test_errors_locate_the_value():
    x = X.copy()
    x[72, 1] = np.nan
    with pytest.raises(ValueError, match="row 72, column 1"):
        xmsa.moments(lazy_array(x))
    with pytest.raises(ValueError, match="row 72, column 1"):
        xmsa.scaler(X).transform(lazy_array(x)).compute()
    with pytest.raises(ValueError, match=r"partition 4, .* row 1, column 'b'"):
        xmsa.moments(lazy_frame(pd.DataFrame(x, columns=[*"abc"])))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xmsa.scaler(X).transform(lazy_array()[:, :2]), "2 column"),
        (lambda: xmsa.scaler(FRAME).transform(lazy_frame()[["a"]]), "lacks the fitted"),
        (lambda: xmsa.moments(lazy_array()[:0]), "no rows"),
        (lambda: xmsa.moments(da.ones(5)), "must be 2-D"),
        (lambda: xmsa.moments(da.ones((2, 2, 2))), "Reshape"),
        (lambda: joint_moments(lazy_array(), Y[:5]), "x has 200 row"),
        (lambda: joint_moments(lazy_frame(), dd.from_pandas(FRAME["y"], npartitions=2)), "Partition them"),
    ],
)
def test_bad_collections(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_cluster_survives_the_death_of_a_worker(tmp_path):
    marker, tester = tmp_path / "killed", os.getpid()

    def read(block, block_id=None):
        if block_id == (12, 0) and os.getpid() != tester and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGTERM)
        return block

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster),
    ):
        assert_cov(xmsa.moments(lazy_array().map_blocks(read, meta=X[:0])), X)
        assert marker.exists()
        np.testing.assert_allclose(xmsa.zscore(lazy_frame()[[*"abc"]]).compute(), Z, atol=1e-10)


RANK = """
import datetime, functools, os, pickle, sys
import numpy as np, torch, torch.distributed as dist
import xmsa, xmsa.nn
from tests import rank_gradients
from xmsa.distributed import all_reduce

rank, children = 0, []
for k in (1, 2):  # Forked, since the imports take longer than the checks.
    if (child := os.fork()) == 0:
        rank = k
        break
    children.append(child)
limit = datetime.timedelta(seconds=60)
dist.init_process_group("gloo", store=dist.FileStore("store", 3), rank=rank, world_size=3, timeout=limit)
rank_gradients.check_all(rank)
pair = dist.new_group([1, 2])
if rank == 0:
    failed = [os.waitpid(child, 0)[1] for child in children]
    dist.destroy_process_group()
    sys.exit(any(failed))
rank, all_reduce = rank - 1, functools.partial(all_reduce, group=pair)
rows = torch.tensor(np.split(np.load("x.npy"), [30])[rank], requires_grad=True)
both = all_reduce(xmsa.moments(rows))
both.mean.sum().backward()
alone = all_reduce(xmsa.moments(rows) if rank else None)
embeddings = all_reduce(xmsa.moments(torch.tensor(np.split(np.load("dead.npy"), [20])[rank])))
np.save(f"constant-{rank}.npy", embeddings.constant.numpy())
gaps = np.split(np.load("gaps.npy"), [30])[rank]
np.save(f"pairwise-{rank}.npy", all_reduce(xmsa.moments(torch.tensor(gaps), missing="pairwise")).corr.numpy())
try:
    all_reduce(rows if rank else both)
except TypeError as error:
    with open(f"{rank}.pickle", "wb") as file:
        pickle.dump((both.to("numpy"), alone.to("numpy"), rows.grad.numpy(), str(error)), file)
dist.destroy_process_group()
"""


def test_all_reduce_between_processes(tmp_path):
    np.save(tmp_path / "x.npy", X)
    embeddings, dead = hard_tables.with_dead_columns(0, 100, 32, "float32")
    revived = np.flatnonzero(dead)[0]  # It is dead on the first rank only.
    embeddings[-1, revived], dead[revived] = 0.5, False
    np.save(tmp_path / "dead.npy", embeddings)
    gaps = X.copy()
    gaps[40::7, 0] = gaps[41::5, 2] = np.nan  # The first rank has none.
    np.save(tmp_path / "gaps.npy", gaps)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    settings = os.environ | {
        "GLOO_SOCKET_IFNAME": loopback,
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(Path(xmsa.__file__).parents[1]),
    }
    subprocess.run([sys.executable, "-c", RANK], cwd=tmp_path, env=settings, timeout=120, check=True)
    reports = [pickle.loads((tmp_path / f"{rank}.pickle").read_bytes()) for rank in range(2)]
    np.testing.assert_array_equal(reports[0][0].cov, reports[1][0].cov)
    for both, alone, gradient, error in reports:
        assert_cov(both, X)
        assert_cov(alone, X[30:])
        np.testing.assert_allclose(gradient, 2 / 200)  # Both ranks have this loss.
        assert "Rank 1 passed a Tensor" in error
    for rank in range(2):
        np.testing.assert_array_equal(np.load(tmp_path / f"constant-{rank}.npy"), dead)
        np.testing.assert_allclose(
            np.load(tmp_path / f"pairwise-{rank}.npy"), pd.DataFrame(gaps).corr(), atol=1e-11
        )


def test_all_reduce_needs_a_process_group():
    with pytest.raises(RuntimeError, match="init_process_group"):
        all_reduce(xmsa.moments(X))
