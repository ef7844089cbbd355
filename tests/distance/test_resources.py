"""No step of measuring distances is long, and preparing rows holds few copies of them."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest

import xmsa
from xmsa._distance import condensed, pairwise
from xmsa._distance.groups import Members
from xmsa._distance.spaces import open_space
from xmsa._runtime import threads as tiling
from xmsa._runtime import thresholds

X = np.random.default_rng(0).normal(size=(150, 40))


@pytest.mark.parametrize("power", [1, 2, 2.5])
def test_kernels_are_called_on_pieces_of_bounded_work(monkeypatch, power):
    from xmsa._distance import pairwise_numba as cpu

    name = "_fill_squares" if power == 2 else "_fill"
    kernel, terms = getattr(cpu, name), []

    def counted(out, starts, x, panels, wanted, chunks, *others):
        terms.append(x.size * (chunks[1] - chunks[0]) * panels.shape[2])
        kernel(out, starts, x, panels, wanted, chunks, *others)

    monkeypatch.setattr(cpu, name, counted)
    monkeypatch.setattr(thresholds, "LONGEST_PAIRWISE", 50_000)
    d, options = (
        np.sum(np.abs(X[:, None] - X) ** power, axis=2) ** (1 / power),
        {"metric": "minkowski", "p": power},
    )
    with xmsa.kernel_policy("always"):
        np.testing.assert_allclose(xmsa.pdist(X, **options), d[np.triu_indices(150, 1)], rtol=1e-13)
        np.testing.assert_allclose(xmsa.cdist(X[:70], X, **options), d[:70], rtol=1e-13)
        xmsa.silhouette(X, np.arange(150) % 3, **options)
        xmsa.linkage(X, memory_limit=1, **options).cophenetic_correlation(X)
    assert max(terms) <= 50_000


@pytest.mark.parametrize("reduction", ["add", "maximum"])
def test_large_clusters_are_measured_in_pieces(monkeypatch, reduction):
    from xmsa._distance import groups_numba as cpu

    monkeypatch.setattr(cpu, "_linked", kernel := mock.Mock(wraps=cpu._linked))
    monkeypatch.setattr(thresholds, "LONGEST_LINKED", 300 * 56)
    start, sizes = np.array([0, 80, 147, 149]), np.array([80, 67, 2, 1])
    a, b = np.triu_indices(4, 1)
    with xmsa.kernel_policy("always"):
        space = open_space(X, "euclidean", {})[0]
        found = space.linked(Members(np.arange(150), start, sizes, np.ones(150)), a, b, reduction)
    fold, d = getattr(np, reduction), np.linalg.norm(X[:, None] - X, axis=2)
    np.testing.assert_allclose(found, fold.reduceat(fold.reduceat(d, start), start, axis=1)[a, b], rtol=1e-13)
    calls = [call.args[4:7] for call in kernel.call_args_list]
    assert max((last - first) @ sizes[others] for first, last, others in calls) <= 3 * 300


def test_products_are_taken_in_pieces(monkeypatch):
    monkeypatch.setattr(pairwise, "matmul", product := mock.Mock(wraps=pairwise.matmul))
    monkeypatch.setattr(thresholds, "LONGEST_PRODUCT", 50_000)
    with xmsa.kernel_policy("never"):
        np.testing.assert_allclose(xmsa.cdist(X, X), np.linalg.norm(X[:, None] - X, axis=2), rtol=1e-13)
    assert max(len(a) * b.size for (a, b), _ in product.call_args_list) <= 50_000


def peak_copies(monkeypatch, x, metric):
    """The most memory that opening a space takes, in float64 copies of `x`."""
    monkeypatch.setattr(thresholds, "CPU_TILE", 2**13)
    monkeypatch.setattr(condensed, "tile_size", lambda _: 2**14)
    monkeypatch.setattr(tiling, "thread_count", lambda: 1)
    with xmsa.kernel_policy("never"):
        tracemalloc.start()
        try:
            open_space(x, metric, {})
            return tracemalloc.get_traced_memory()[1] / (8 * x.size)
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    ("metric", "in_float64", "in_float32"),
    [
        ("euclidean", 0, 1),
        ("seuclidean", 1, 1),
        ("correlation", 1, 1),
        ("mahalanobis", 2, 2),
        ("braycurtis", 1, 2),
    ],
)
def test_preparing_rows_holds_few_copies(monkeypatch, metric, in_float64, in_float32):
    x = np.random.default_rng(0).integers(-99, 99, size=(1500, 64))[np.arange(2000) % 1500]
    assert peak_copies(monkeypatch, x.astype("f8"), metric) < in_float64 + 0.6
    assert peak_copies(monkeypatch, x.astype("f4", order="F"), metric) < in_float32 + 0.6


def test_checking_distances_holds_no_copy(monkeypatch):
    d = np.abs(np.arange(400.0)[:, None] - np.arange(400))
    assert peak_copies(monkeypatch, d, "precomputed") < 0.3
    with pytest.warns(xmsa.StatisticalWarning, match="looks like distances"):
        assert peak_copies(monkeypatch, d, "euclidean") < 0.3
