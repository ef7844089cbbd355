"""pdist, cdist and squareform against SciPy, and against exact values where SciPy is wrong."""

import mpmath
import numpy as np
import pytest
import torch
from scipy.spatial import distance

import xmsa
from tests.optional import optional
from xmsa._distance import condensed, metrics, pairwise, tables
from xmsa._distance.duplicates import first_copies
from xmsa._runtime.kernels import kernel_policy

pd = optional("pandas")

METRICS = list(metrics.METRICS)
BOOLEAN = ["dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
IN_SCIPY = [metric for metric in METRICS if metric != "gower"]
TOTALS = np.array([[1, 2, 3], [2, 1, 3], [4, 5, 9], [7, 3, 10], [3, 9, 12]]) / 10


def sample(n, p, metric="", seed=0):
    x = np.random.default_rng(seed).normal(size=(n, p)).astype(np.float32).astype(float)
    if metric in BOOLEAN:  # SciPy has no answer for two rows of zeros.
        return np.maximum(x > 0, np.arange(p) == np.arange(n)[:, None] % p).astype(float)
    if metric == "jensenshannon":
        return np.abs(x)
    return np.round(x) if metric in ("hamming", "jaccard") else x


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tables, "tile_size", lambda _: 1500)
    monkeypatch.setattr(pairwise, "tile_size", lambda _, arrays: 700)


@pytest.mark.parametrize("metric", IN_SCIPY)
@pytest.mark.parametrize(("n", "p"), [(9, 3), (131, 11)])
def test_every_metric_matches_scipy(backend, metric, n, p):
    x, y = sample(n, p, metric), sample(n + 4, p, metric, seed=1)
    params = {"p": 2.5} if metric == "minkowski" else {}
    close = {"atol": backend.pick(1e-14, 1e-6)}
    backend.assert_close(
        xmsa.pdist(backend.array(x), metric, **params), distance.pdist(x, metric, **params), **close
    )
    found = xmsa.cdist(backend.array(x), backend.array(y), metric, **params)
    backend.assert_close(found, distance.cdist(x, y, metric, **params), **close)


@pytest.mark.parametrize(
    "metric", [m for m in IN_SCIPY if m not in ("seuclidean", "mahalanobis", "jensenshannon")]
)
def test_weights_and_tiles(backend64, small_tiles, metric):
    x, w = sample(70, 9, metric), np.array([0.5, 2, 0, 1, 3, 1, 0.1, 1, 4])
    params = {"w": w, "p": 3} if metric == "minkowski" else {"w": w}
    found = xmsa.pdist(backend64.array(x), metric, **params | {"w": w.tolist()})
    backend64.assert_close(found, distance.pdist(x, metric, **params), atol=1e-14)


def test_given_variances_and_inverse_covariance(backend):
    x, v = sample(20, 4), np.array([1e-6, 2, 3e4, 4])
    found = xmsa.pdist(backend.array(x), "seuclidean", V=backend.array(v))
    backend.assert_close(found, distance.pdist(x, "seuclidean", V=v))
    for factor in (sample(4, 4, seed=3), sample(4, 2, seed=4)):
        found = xmsa.pdist(backend.array(x), "mahalanobis", VI=(factor @ factor.T).tolist())
        backend.assert_close(found, distance.pdist(x @ factor))


@pytest.mark.parametrize("copies", [1, 60])
@pytest.mark.parametrize("columns", [2, 12])
def test_close_points_far_from_the_origin(backend, copies, columns):
    far = backend.pick(1e9, 1e6)
    x = np.pad([[0, 0], [3, 4], [far, far], [far + 3, far + 4]], ((0, 0), (0, columns - 2)))
    x = backend.array(np.tile(x, (copies, 1)))
    d = backend.host(xmsa.cdist(x, x))
    assert d[0, 1] == d[2, 3] == d[-1, -2] == 5
    assert d[2, 2] == d[2, -2] == d[0, -4] == 0


@pytest.mark.parametrize("metric", [m for m in METRICS if m != "russellrao"])
def test_equal_rows_are_at_distance_zero(backend, metric):
    x = sample(67, 13, metric)
    d = backend.host(xmsa.squareform(xmsa.pdist(backend.array(np.r_[x, x]), metric)))
    assert not d.diagonal(67).any()


def test_small_angles_keep_their_digits(backend64):
    d = xmsa.pdist(backend64.array([[1, 0], [1, 1e-9]]), "cosine")
    backend64.assert_close(d, [5e-19])


def test_integers_do_not_wrap_round(backend64):
    x = backend64.array([[10, 200], [13, 196]], dtype=np.uint8)
    for metric, expected in {"euclidean": 5, "cityblock": 7, "chebyshev": 4}.items():
        backend64.assert_close(xmsa.pdist(x, metric), [expected])


@pytest.mark.parametrize("p", [0.05, 0.5, 1.7, 3, 12, 100, 1e4])
@pytest.mark.parametrize("unit", [1, 1e-7])
def test_minkowski_at_any_power(backend, p, unit):
    expected = float((mpmath.mpf(3000) ** p + mpmath.mpf(4000) ** p) ** (1 / mpmath.mpf(p))) * unit
    found = xmsa.pdist(backend.array(np.array([[0, 0], [3000, 4000]]) * unit), "minkowski", p=p)
    backend.assert_close(found, [expected], rtol=backend.pick(1e-13, 1e-5))


def test_minkowski_at_infinity():
    assert xmsa.pdist([[0, 0], [3000, 4000]], "minkowski", p=np.inf).tolist() == [4000]


@pytest.mark.parametrize(
    "metric", ["euclidean", "cityblock", "seuclidean", "mahalanobis", "cosine", "canberra"]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_extreme_magnitudes(backend, metric, sign):
    x, unit = sample(12, 5), 2.0 ** (sign * backend.pick(900, 100))
    expected = distance.pdist(x, metric) * (unit if metric in ("euclidean", "cityblock") else 1)
    backend.assert_close(xmsa.pdist(backend.array(x * unit), metric), expected)


@pytest.mark.parametrize(
    ("x", "metric", "message"),
    [
        ([[1, np.nan], [2, 5], [4, 1]], "chebyshev", "NaN .* row 0, column 1"),
        ([[1, 2], [2, -np.inf]], "hamming", "infinity in row 1, column 1"),
        ([[1, 2, 4], [0.1, 0.1, 0.1], [0.7, 0.7, 0.7]], "correlation", "rows 1, 2 of x are constant"),
        ([[1, 2], [0, 0]], "cosine", "row 1 of x is all zeros"),
        ([[1, 2], [3, 1], [-1, -2]], "braycurtis", "row 2 of x is the negative of row 0"),
        (TOTALS, "mahalanobis", r"singular: column\(s\) 0, 1, 2"),
        (TOTALS[:3], "mahalanobis", "3 columns in 3 rows is singular"),
    ],
)
def test_undefined_distances_are_refused(backend, x, metric, message):
    with pytest.raises(ValueError, match=message):
        xmsa.pdist(backend.array(x), metric)


def test_faults_in_y_are_named():
    with pytest.raises(ValueError, match="row 1 of y is all zeros"):
        xmsa.cdist([[1, 2]], [[1, 1], [0, 0]], "cosine")
    with pytest.raises(ValueError, match=r"y has NaN .* row 0, column 1"):
        xmsa.cdist([[1, 2]], [[1, np.nan]])


def test_cdist_of_a_table_with_itself_agrees_with_pdist(backend):
    found = xmsa.cdist(backend.array(TOTALS[:, :2]), backend.array(TOTALS[:, :2]), "mahalanobis")
    assert backend.host(found)[0, 1] == pytest.approx(0.5767948575, rel=1e-6)


def test_a_constant_column_adds_nothing_to_seuclidean(backend):
    x = sample(6, 2)
    found = xmsa.pdist(backend.array(np.c_[np.full(6, 0.1), x]), "seuclidean")
    backend.assert_close(found, distance.pdist(x, "seuclidean"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xmsa.pdist([[1], [2]], "taxicab"), ValueError, "Unknown metric 'taxicab'.*'cityblock'"),
        (lambda: xmsa.pdist([[1], [2]], p=3), TypeError, "no parameter 'p'"),
        (lambda: xmsa.pdist([[1], [2]], "minkowski", p=0), ValueError, "p must be a positive"),
        (lambda: xmsa.pdist([[1], [2]], w=[-1]), ValueError, "no negative weight"),
        (lambda: xmsa.pdist([[1], [2]], w=[1, 2]), ValueError, "one value for each of 1 columns"),
        (lambda: xmsa.pdist([[1], [2]], "seuclidean", V=[0]), ValueError, "V must be positive"),
        (lambda: xmsa.pdist([[1], [2]], "mahalanobis", VI=[[-1]]), ValueError, "negative eigenvalue"),
        (lambda: xmsa.pdist([1, 2]), ValueError, "must be 2-D"),
        (lambda: xmsa.cdist([[1]], [[1, 2]]), ValueError, "x has 1 column.* y has 2"),
        (lambda: xmsa.cdist(np.ones((2, 2)), torch.ones(2, 2)), TypeError, "same library"),
        (lambda: xmsa.pdist(np.zeros((10**6, 1))), MemoryError, "1,000,000 rows needs 4 TB.*linkage"),
        (lambda: xmsa.squareform([1, 2]), ValueError, "has 2 values.*1 or 3"),
        (lambda: xmsa.squareform([[0, 1], [2, 0]]), ValueError, r"not symmetric: entry \[0, 1\] is 1"),
        (lambda: xmsa.squareform([[1, 0.5], [0.5, 1]]), ValueError, "on its diagonal"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("n", [1, 2, 75])
def test_squareform_both_ways(backend, n):
    x = np.round(sample(n, 1))
    square = xmsa.squareform(xmsa.pdist(backend.array(x)))
    backend.assert_close(square, np.abs(x - x.T), rtol=0)
    backend.assert_close(xmsa.squareform(square), distance.pdist(x), rtol=0)


def test_squareform_allows_for_rounding():
    s = 1 - np.corrcoef(np.sin(np.arange(40.0).reshape(8, 5) ** 2).T)
    np.testing.assert_array_equal(xmsa.squareform(s), s[np.triu_indices(5, 1)])


def test_condensed_index_beyond_32_bits(backend64):
    i, j = backend64.array([69998], np.int64), backend64.array([69999], np.int64)
    assert backend64.host(condensed.condensed_index(70000, i, j)).tolist() == [2_449_964_999]


@pytest.mark.parametrize("policy", ["never", "always"])
def test_any_layout_gives_the_same_and_is_left_alone(policy):
    x = sample(40, 6)[::-1]
    frozen = x.copy()
    frozen.flags.writeable = False
    with kernel_policy(policy):
        for view in (x, frozen, np.asfortranarray(x), x.astype(">f8"), torch.from_numpy(x.copy())):
            np.testing.assert_allclose(xmsa.pdist(view), distance.pdist(frozen), rtol=1e-13)
            np.testing.assert_array_equal(view, frozen)


def test_frames_are_matched_by_name():
    x = pd.DataFrame({"a": [0, 1], "b": [10, 20]})
    assert xmsa.cdist(x, x[["b", "a"]], "cityblock").tolist() == [[0, 11], [11, 0]]


def test_first_copies(backend64):
    rng = np.random.default_rng(0)
    x = np.c_[rng.integers(2, size=200) * 1e30, rng.integers(3, size=(200, 4))]
    _, first, inverse = np.unique(x, axis=0, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(backend64.host(first_copies(backend64.array(x))), first[inverse])
    assert first_copies(backend64.array(x[first])) is None


@pytest.mark.parametrize("metric", METRICS)
def test_gradients(small_tiles, metric):
    x, y = (
        torch.tensor(sample(n, 5, seed=n) + 4 * (metric == "jensenshannon"), requires_grad=True)
        for n in (7, 3)
    )
    params = {"p": 1.5} if metric == "minkowski" else {}
    assert torch.autograd.gradcheck(lambda a, b: xmsa.cdist(a, b, metric, **params), (x, y), fast_mode=True)
    doubled = torch.cat([x, x[:2]])
    xmsa.pdist(doubled, metric, **params).sum().backward()
    assert torch.isfinite(x.grad).all()


def test_gradient_at_equal_rows():
    x = torch.tensor([[1.0, 2], [1, 2], [4, 6]], requires_grad=True)
    xmsa.pdist(x).sum().backward()
    np.testing.assert_allclose(x.grad, [[-0.6, -0.8], [-0.6, -0.8], [1.2, 1.6]], rtol=1e-6)


def test_gradient_through_weights():
    w = torch.tensor([1.0, 2, 3], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda w: xmsa.pdist(torch.tensor(sample(5, 3)), w=w), w)


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("cityblock", 1)])
def test_backward_keeps_no_cube(monkeypatch, metric, p):
    monkeypatch.setattr(pairwise, "tile_size", lambda _, arrays: 2000)
    rows = np.r_[sample(60, 40), 1e4 + sample(30, 40)]
    x, saved = torch.tensor(np.r_[rows, rows[:5]], requires_grad=True), {}

    def remember(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(remember, lambda tensor: tensor):
        d = xmsa.cdist(x, x, metric)
    assert sum(saved.values()) < 8 * 95 * 95 * 40 / 4
    theirs = torch.cdist(x, x, p, compute_mode="donot_use_mm_for_euclid_dist")
    np.testing.assert_allclose(*(torch.autograd.grad(found.sum(), x)[0] for found in (d, theirs)), atol=1e-9)
