"""Neighbours are those of the whole table of distances, in the order of the tie rule, on every route."""

import pickle
from unittest import mock

import numpy as np
import pytest

import xmsa
from tests.optional import optional
from xmsa._distance.metrics import METRICS
from xmsa._distance.search import exact, queries, selection
from xmsa._runtime import memory, thresholds

distance = optional("scipy.spatial.distance")
sklearn = optional("sklearn.neighbors")
pd = optional("pandas")
torch = optional("torch")

BOOLEAN = "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"


@pytest.fixture
def screened(monkeypatch):
    """Small tables take the routes of large ones."""
    monkeypatch.setattr(thresholds, "UNSCREENED_TERMS", 0)
    monkeypatch.setattr(thresholds, "ROWS_PER_CANDIDATE", 2)
    monkeypatch.setattr(thresholds, "QUERY_TILE_COLUMNS", 70)
    monkeypatch.setattr(thresholds, "TREE_QUERIES", 0)


def sample(n, p, metric="", seed=0):
    x = np.random.default_rng(seed).normal(size=(n, p)).astype(np.float32).astype(float)
    if metric in BOOLEAN:  # SciPy has no answer for two rows of zeros.
        return np.maximum(x > 0, np.arange(p) == np.arange(n)[:, None] % p).astype(float)
    return {"jensenshannon": np.abs, "hamming": np.round}.get(metric, np.array)(x)


def table(x, y, metric, **params):
    """All the distances by SciPy, with defaults from the searched rows, and infinity from a row to itself."""
    searched = x if y is None else y
    if metric == "seuclidean":
        params = {"V": searched.var(0, ddof=1)}
    if metric == "mahalanobis":
        params = {"VI": np.linalg.inv(np.cov(searched.T))}
    if metric == "gower":
        metric, params = "cityblock", {"w": 1 / np.ptp(searched, axis=0) / x.shape[1]}
    d = -x @ searched.T if metric == "inner_product" else distance.cdist(x, searched, metric, **params)
    if y is None:
        np.fill_diagonal(d, np.inf)
    return d


def ranking(d):
    return np.argsort(np.round(d / np.abs(d[np.isfinite(d)]).max(), 11), axis=1, kind="stable")


def assert_nearest(backend, found, d):
    order = ranking(d)[:, : found.k]
    np.testing.assert_array_equal(backend.host(found.indices), order)
    backend.assert_close(found.distances, np.take_along_axis(d, order, 1), atol=1e-14)


def assert_within(backend, found, d):
    order = ranking(d)
    d = np.take_along_axis(d, order, 1)
    within = d <= found.radius + 1e-12 * abs(found.radius)
    np.testing.assert_array_equal(backend.host(found.offsets), np.r_[0, within.sum(1).cumsum()])
    np.testing.assert_array_equal(backend.host(found.indices), order[within])
    backend.assert_close(found.distances, d[within], atol=1e-14)


def check(backend, x, y, metric, k=4, share=0.1, **params):
    d = table(x, y, metric, **params)
    radius = np.quantile(d, share, method="lower")
    tables = backend.array(x), None if y is None else backend.array(y)
    assert_nearest(backend, xmsa.neighbors(*tables, k=k, metric=metric, **params), d)
    assert_within(backend, xmsa.neighbors(*tables, radius=radius, metric=metric, **params), d)


@pytest.mark.parametrize("metric", [*METRICS, "inner_product"])
def test_every_metric(backend64, metric):
    x = sample(30, 7, metric)
    check(backend64, x, None, metric)
    far = 1 if metric in (*BOOLEAN, "hamming") else 64  # Far outside the ranges of the indexed rows.
    check(backend64, far * sample(5, 7, metric, seed=1), x, metric)


@pytest.mark.parametrize(
    ("metric", "p"), [("sqeuclidean", 3), ("mahalanobis", 3), ("cosine", 12), ("inner_product", 12)]
)
def test_shortlists(backend, screened, metric, p):
    x = sample(120, p)
    check(backend, x, None, metric, share=0.15)
    check(backend, sample(20, p, seed=1), x, metric, share=0.15)
    check(backend, sample(2, p, seed=2), x, metric)


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "inner_product"])
def test_a_screen_settles_plain_rows(backend, screened, monkeypatch, metric):
    monkeypatch.setattr(selection.Nearest, "scan", None)
    x, y = sample(9, 71, seed=1), sample(150, 71)
    for tables in (y, None), (x, y), (8 * x, y), (x / 64, y):
        found = xmsa.neighbors(*(t if t is None else backend.array(t) for t in tables), k=3, metric=metric)
        assert_nearest(backend, found, table(*tables, metric))


@pytest.mark.parametrize("p", [2, 9])
def test_ties_go_to_the_first_row(backend64, screened, p):
    x = np.random.default_rng(0).integers(3, size=(110, p)).astype(float)
    x[40:100] = x[7]
    for y in None, x[::-1]:
        check(backend64, x, y, "euclidean", k=6, share=0.4)
    check(backend64, x, None, "euclidean", w=list(range(1, p + 1)))
    assert_within(backend64, xmsa.neighbors(backend64.array(x), radius=0), table(x, None, "euclidean"))


@pytest.mark.parametrize("p", [2, 10])
def test_tight_clusters_far_apart_and_far_queries(backend64, screened, p):
    x = sample(90, p) / 1024 + 2.0**20 * (np.arange(90) % 3)[:, None]
    for tables in (
        (x, None),
        (x[:7] + 2.0**-12, x),
        (x[:7] * 2.0**200, x * 2.0**200),
        (x[:7] / 2**300, x / 2**300),
    ):
        d = table(*tables, "euclidean")
        found = xmsa.neighbors(*(t if t is None else backend64.array(t) for t in tables), k=3)
        np.testing.assert_array_equal(backend64.host(found.indices), d.argsort(1)[:, :3])
    found = xmsa.neighbors(backend64.array(np.full((1, p), 1e60)), backend64.array(x), k=2)
    assert backend64.host(found.indices).tolist() == [[0, 1]]


def test_nearly_parallel_rows_keep_their_digits(backend64, screened):
    y = np.c_[np.ones(60), 1e-12 * np.arange(60) ** 2, np.zeros(60)]
    found = xmsa.NeighborIndex(backend64.array(y), "cosine").query(backend64.array(2 * y[5]), k=3)
    assert backend64.host(found.indices).tolist() == [[5, 4, 6]]
    backend64.assert_close(found.distances, np.array([[0, 9e-12, 11e-12]]) ** 2 / 2)


def test_defaults_come_from_ill_conditioned_indexed_rows(backend64):
    z, mixing = sample(40, 3), np.array([[1, 1, 1], [0, 2.0**-20, 0], [0, 0, 1]])
    found = xmsa.neighbors(
        *map(backend64.array, (64 * z[:3] @ mixing, z @ mixing)), k=3, metric="mahalanobis"
    )
    assert_nearest(backend64, found, table(64 * z[:3], z, "mahalanobis"))


@pytest.mark.parametrize("inner", [False, True])
@pytest.mark.parametrize("policy", ["never", "always"])
def test_the_floor_of_a_query_is_true(monkeypatch, inner, policy):
    monkeypatch.setattr(thresholds, "QUERY_TILE_ROWS", 16)
    monkeypatch.setattr(thresholds, "QUERY_TILE_COLUMNS", 333)
    x, y = sample(40, 80, seed=1), sample(500, 80)
    d = table(x, y, "inner_product" if inner else "sqeuclidean")
    with xmsa.kernel_policy(policy):
        found, floor = queries.QueryScreen(y, 2**12, inner=inner).shortlist(x, None, 5)
    last = np.take_along_axis(d, found, 1).max(1)
    assert np.all(floor <= last)
    np.testing.assert_allclose(floor, last, rtol=0.01)
    np.put_along_axis(d, found, np.inf, 1)
    assert np.all(floor <= d.min(1))


@pytest.mark.parametrize(("p", "metric"), [(3, "l2"), (100, "cosine"), (8, "manhattan")])
def test_scikit_learn(p, metric):
    x, y = sample(100, p, seed=1), sample(1500, p)
    peer = sklearn.NearestNeighbors(n_neighbors=7, metric=metric, algorithm="brute").fit(y)
    for found, (d, indices) in [
        (xmsa.neighbors(y, k=7, metric=metric), peer.kneighbors()),
        (xmsa.NeighborIndex(y, metric).query(x, k=7), peer.kneighbors(x)),
    ]:
        np.testing.assert_array_equal(found.indices, indices)
        np.testing.assert_allclose(found.distances, d, rtol=1e-9)
    radius = np.median(d)
    _, lists = peer.radius_neighbors(x, radius, sort_results=True)
    np.testing.assert_array_equal(
        xmsa.neighbors(x, y, radius=radius, metric=metric).indices, np.concat(lists)
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_a_device_without_float64(screened, metric):
    xp, x = pytest.importorskip("array_api_strict"), sample(60, 10)
    rows = xp.asarray(x, dtype=xp.float32, device=xp.Device("no_float64"))
    for y, d in (None, table(x, None, metric)), (rows, table(x, x, metric)):
        found = xmsa.neighbors(rows, y, k=3, metric=metric)
        np.testing.assert_array_equal(found.to("numpy").indices, ranking(d)[:, :3])
        found = xmsa.neighbors(rows, y, radius=0.6, metric=metric)
        np.testing.assert_array_equal(found.to("numpy").counts, np.sum(d <= 0.6, axis=1))


def test_precomputed(backend):
    x = sample(20, 3).round(1)
    d = table(x, None, "cityblock").astype(np.float32).astype(float)
    found = xmsa.neighbors(backend.array(d[np.triu_indices(20, 1)]), k=19, metric="precomputed")
    assert_nearest(backend, found, d)


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_dropped_rows_keep_their_places(backend, screened, metric):
    x, y = sample(6, 3, seed=1), sample(40, 3)
    x[2, 0] = y[0, 1] = y[9, 2] = np.nan
    for tables, gone in ((x, y), [2]), ((x, y[10:]), [2]), ((y, None), [0, 9]):
        d = np.nan_to_num(table(*tables, metric), nan=np.inf, posinf=np.inf)
        arrays = [t if t is None else backend.array(t) for t in tables]
        assert_within(backend, xmsa.neighbors(*arrays, radius=1.5, metric=metric, missing="drop"), d)
        found = xmsa.neighbors(*arrays, k=2, metric=metric, missing="drop")
        expected = ranking(d)[:, :2]
        expected[gone] = -1
        np.testing.assert_array_equal(backend.host(found.indices), expected)
        assert np.isnan(backend.host(found.distances)[gone]).all()
        assert backend.host(found.dropped).tolist() == gone
        assert f"{len(gone)} incomplete" in found.summary()


def test_pairwise_gaps(backend):
    y = backend.array([[0, np.nan], [np.nan, 1], [5, 5]])
    found = xmsa.neighbors(backend.array([[1, 1]]), y, k=3, metric="l1", missing="pairwise")
    assert backend.host(found.indices).tolist() == [[1, 0, 2]]
    backend.assert_close(found.distances, [[0, 2, 8]])


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "seuclidean", "mahalanobis", "gower", "inner_product"]
)
def test_gradients(metric):
    x, y = (torch.tensor(sample(n, 3, seed=n), requires_grad=True) for n in (4, 9))
    radius = float(xmsa.neighbors(x, y, k=3, metric=metric).distances.detach().mean())

    def distances(x, y):
        found = xmsa.neighbors(y, k=2, metric=metric), xmsa.neighbors(x, y, radius=radius, metric=metric)
        return tuple(lists.distances for lists in found)

    assert torch.autograd.gradcheck(distances, (x, y), fast_mode=True)


def test_other_gradients():
    x, w = torch.tensor(sample(6, 3), requires_grad=True), torch.ones(3).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda w: xmsa.neighbors(x[:2], x[2:], k=2, w=w).distances, w)
    assert torch.autograd.gradcheck(
        lambda x: xmsa.neighbors(xmsa.pdist(x), k=2, metric="precomputed").distances, x, fast_mode=True
    )
    for metric in "euclidean", "cosine", "mahalanobis":
        (slope,) = torch.autograd.grad(xmsa.neighbors(x, x, k=1, metric=metric).distances.sum(), x)
        assert not slope.any()
    assert xmsa.neighbors(x, radius=0).distances.shape == (0,)


def test_an_index_of_mixed_types_is_saved_with_its_categories(tmp_path):
    size = pd.CategoricalDtype(["S", "M", "L"], ordered=True)
    y = pd.DataFrame(
        {"age": [20, 30, 60], "town": ["Alba", "Bray", None], "size": ["S", "M", "L"]}, list("abc")
    )
    x = pd.DataFrame({"town": ["Bray", "Cork"], "size": ["S", "L"], "age": [20, 220]}, list("uv"))
    xmsa.save(xmsa.NeighborIndex(y.astype({"size": size}), "gower"), tmp_path / "index")
    index = xmsa.load(tmp_path / "index")
    frame = index.query(x, k=2).to_frame()
    assert list(zip(frame.index, frame["rank"], frame["neighbor"], strict=True)) == [
        ("u", 1, "b"),
        ("u", 2, "a"),
        ("v", 1, "c"),
        ("v", 2, "b"),
    ]
    np.testing.assert_allclose(frame["distance"], [0.75 / 3, 1 / 3, 4 / 2, 6.25 / 3])
    with pytest.raises(xmsa.InputError, match="'size' of x has the level 'XL'"):
        index.query(x.assign(size="XL"), k=1)
    with pytest.raises(xmsa.InputTypeError, match="'town' holds numbers in x"):
        index.query(x.assign(town=1), k=1)


def test_an_index_is_its_own_copy_and_is_prepared_once(screened, monkeypatch):
    y = sample(80, 10)
    index, expected = xmsa.NeighborIndex(y), ranking(table(y[:3], y, "euclidean"))[:, :2]
    x, y[:] = y[:3].copy(), 0
    np.testing.assert_array_equal(index.query(x, k=2).indices, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(index)).query(x, k=2).indices, expected)
    monkeypatch.setattr(queries.QueryScreen, "__init__", None)
    np.testing.assert_array_equal(index.query(x[1], k=2).indices, expected[1:2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass either k"),
        ({"k": 1, "radius": 1}, "Pass either k"),
        ({"k": 0}, "k must be a whole number"),
        ({"k": 5}, "k is 5, but there are only 4 row"),
        ({"y": np.eye(2), "k": 3}, "k is 3, but there are only 2 row"),
        ({"radius": -1}, "radius must be a finite distance"),
        ({"radius": np.nan}, "radius must be a finite distance"),
        ({"radius": "1"}, "radius must be a number"),
        ({"y": np.eye(3), "k": 1}, "x has 2 column"),
        ({"y": [[1, np.nan]], "k": 1}, "y has NaN .* in row 0, column 1.* missing='drop'"),
        ({"y": [[1, 1], [0, 0]], "k": 1, "metric": "cosine"}, "row 1 of y is all zeros"),
        ({"k": 1, "metric": "inner_product", "w": [1, 1]}, "no parameter 'w'"),
        ({"y": [[1e200, 0]], "k": 1, "metric": "inner_product"}, "could overflow"),
        ({"y": np.eye(2), "k": 1, "metric": "precomputed"}, "Leave out y"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((xmsa.InputError, xmsa.InputTypeError), match=message):
        xmsa.neighbors(sample(5, 2), **options)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_too_many_pairs_are_refused_before_the_search(monkeypatch, metric):
    monkeypatch.setattr(thresholds, "ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "free_memory", lambda _: 10**7)
    monkeypatch.setattr(selection.Within, "_keep", keep := mock.Mock())
    x = sample(2000, 10)
    with pytest.raises(MemoryError, match=r"about 3,998,000 pairs within radius=100 .* Lower the radius"):
        xmsa.neighbors(x, radius=100, metric=metric)
    with pytest.raises(MemoryError, match=r"about 4,000,000 pairs"):
        xmsa.NeighborIndex(x, metric).query(x, radius=100)
    with pytest.raises(MemoryError, match=r"2,000 x 1,000 neighbours .* Lower k"):
        xmsa.neighbors(x, k=1000, metric=metric)
    keep.assert_not_called()


def test_pairs_that_the_sample_misses_are_refused_too(monkeypatch):
    monkeypatch.setattr(thresholds, "ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "free_memory", lambda _: 10**5)
    monkeypatch.setattr(exact, "require_room", lambda *_: None)
    with pytest.raises(MemoryError, match="Lower the radius"):
        xmsa.neighbors(sample(300, 2), radius=100, metric="cityblock")


@pytest.mark.parametrize(("metric", "word"), [("cosine", "all zeros"), ("correlation", "constant")])
def test_all_rows_without_a_direction_are_listed(backend, metric, word):
    x, zeros = sample(40, 3), tuple(range(1, 40, 3))
    x[list(zeros)] = 0
    with pytest.raises(
        xmsa.InputError, match=rf"rows 1, 4, .* and 3 more of x are {word}.*numpy.delete"
    ) as error:
        xmsa.linkage(backend.array(x), metric=metric)
    assert error.value.rows == zeros
    assert xmsa.linkage(np.delete(x, error.value.rows, axis=0), metric=metric).n == 27


@pytest.mark.parametrize(
    ("alias", "metric"), [("l1", "cityblock"), ("manhattan", "cityblock"), ("l2", "euclidean")]
)
def test_other_names_of_metrics(alias, metric):
    x = sample(12, 3)
    np.testing.assert_allclose(xmsa.pdist(x, alias), distance.pdist(x, metric))
    np.testing.assert_array_equal(xmsa.linkage(x, metric=alias).merges, xmsa.linkage(x, metric=metric).merges)
    assert xmsa.silhouette(x, np.arange(12) % 2, alias) == xmsa.silhouette(x, np.arange(12) % 2, metric)


def test_inner_products_within_a_radius_of_queries_far_outside_the_index(backend, screened):
    x, y = sample(4, 3) * 2.0**30, sample(200, 3, seed=1)
    found = xmsa.neighbors(backend.array(x), backend.array(y), radius=-(2.0**28), metric="inner_product")
    assert backend.host(found.counts).tolist() == (x @ y.T >= 2.0**28).sum(1).tolist()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_a_reported_float32_distance_is_within_itself_as_a_radius(metric):
    x = sample(12, 8).astype(np.float32)
    for y in (None, x[::-1] + 1):
        for count, radius in enumerate(xmsa.neighbors(x, y, k=8, metric=metric).distances[0], 1):
            assert xmsa.neighbors(x, y, radius=radius, metric=metric).counts[0] == count


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "seuclidean", "gower", "inner_product"])
def test_a_query_may_have_only_incomplete_rows(backend, metric):
    index = xmsa.NeighborIndex(backend.array(sample(9, 2)), metric, missing="drop")
    x = backend.array([[np.nan, 1.0]])
    found = index.query(x, k=2)
    assert (backend.host(found.indices).tolist(), backend.host(found.dropped).tolist()) == ([[-1, -1]], [0])
    assert np.isnan(backend.host(found.distances)).all()
    assert backend.host(index.query(x, radius=9).counts).tolist() == [0]


def test_an_index_gives_gradients_for_query_after_query():
    y = torch.tensor([[0.0], [5.0]], requires_grad=True)
    index = xmsa.NeighborIndex(y, "cityblock", w=torch.ones(1, requires_grad=True))
    for place in (1.0, 4.0):
        index.query(torch.tensor([[place]]), k=1).distances.sum().backward()
    assert y.grad.tolist() == [[-1.0], [1.0]]
