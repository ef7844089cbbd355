"""Each matrix of a stack gets what it would get alone."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial import distance

import xmsa
from xmsa._arrays.core import to_host
from xmsa._distance.metrics import METRICS
from xmsa._runtime import thresholds

SCALINGS = [xmsa.zscore, xmsa.minmax, xmsa.efficacy]
COUNTED = ("hamming", "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def one_by_one(function, *stacks):
    """The loop that a stack stands for."""
    leading = np.broadcast_shapes(*(x.shape[:-2] for x in stacks))
    stacks = [np.broadcast_to(x, leading + x.shape[-2:]) for x in stacks]
    results = [to_host(function(*(x[index] for x in stacks))) for index in np.ndindex(leading)]
    return np.reshape(results, leading + results[0].shape)


@pytest.fixture
def together(monkeypatch):
    """Fails if any matrix is left to the 2-D function."""
    monkeypatch.setattr("xmsa._input.stacks._matrices", None)


# Distances


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("p", [3, 9])
def test_distances_on_every_back_end(backend, together, metric, p):
    x, y = (a.astype(backend.precision) for a in (noise(2, 1, 7, p), noise(3, 19, p, seed=1)))
    expected = one_by_one(lambda a, b: distance.cdist(a, b, metric), x, y)
    backend.assert_close(xmsa.cdist(backend.array(x), backend.array(y), metric), expected, atol=1e-12)
    expected = one_by_one(lambda a: distance.pdist(a, metric), y)
    backend.assert_close(xmsa.pdist(backend.array(y), metric), expected, atol=1e-12)


@pytest.mark.parametrize("policy", ["never", "always"])
@pytest.mark.parametrize("metric", [metric for metric in METRICS if metric != "gower"])
def test_every_metric_agrees_with_scipy(metric, policy):
    x = np.abs(noise(3, 21, 6))
    x = x > 0.5 if metric in COUNTED else x
    w = {"w": np.arange(1.0, 7)}
    given = {"minkowski": {"p": 3} | w, "seuclidean": {"V": w["w"]}, "mahalanobis": {"VI": np.eye(6) + 0.3}}
    for params in ({}, given.get(metric, {} if metric == "jensenshannon" else w)):
        with xmsa.kernel_policy(policy):
            condensed = xmsa.pdist(x, metric, **params)
            table = xmsa.cdist(x[:, :9], x[:, 9:], metric, **params)
        square = one_by_one(
            lambda a, params=params: distance.squareform(distance.pdist(a, metric, **params)), x
        )
        np.testing.assert_allclose(condensed, square[:, *np.triu_indices(21, 1)], rtol=1e-10, atol=1e-14)
        np.testing.assert_allclose(table, square[:, :9, 9:], rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "correlation", "mahalanobis"])
def test_close_rows_keep_their_distances(backend, together, metric):
    x = noise(3, 12, 6) + np.reshape([0, 1e3, -5], (3, 1, 1))
    x[:, 7] = x[:, 2] * (1 + backend.pick(1e-11, 1e-4) * noise(3, 6))
    x[1, 9] = x[1, 4]
    x = x.astype(backend.precision)
    params = {"VI": (np.eye(6) + 0.3).tolist()} if metric == "mahalanobis" else {}
    expected = one_by_one(lambda a: xmsa.cdist(a, a, metric, **params), x.astype(float))
    stack = backend.array(x)
    backend.assert_close(xmsa.cdist(stack, stack, metric, **params), expected)
    backend.assert_close(xmsa.pdist(stack, metric, **params), expected[:, *np.triu_indices(12, 1)])
    backend.assert_close(xmsa.cdist(stack[:, :5, :], stack[:, 5:, :], metric, **params), expected[:, :5, 5:])


def test_a_huge_matrix_does_not_spoil_a_tiny_one(backend):
    scales = np.array([backend.pick(1e200, 1e25), 1, backend.pick(1e-200, 1e-25)])
    x = noise(3, 6, 5)
    expected = one_by_one(distance.pdist, x) * scales[:, None]
    backend.assert_close(xmsa.pdist(backend.array(x * scales[:, None, None])), expected)


@pytest.mark.parametrize(
    ("metric", "missing"),
    [("euclidean", "drop"), ("cityblock", "pairwise"), ("gower", None), ("seuclidean", "drop")],
)
def test_distances_with_gaps(metric, missing):
    x, y = noise(4, 6, 3), noise(5, 3, seed=1)
    x[2, 1, 0] = np.nan
    expected = one_by_one(lambda a, b: xmsa.cdist(a, b, metric, missing=missing), x, y)
    np.testing.assert_allclose(xmsa.cdist(x, y, metric, missing=missing), expected, rtol=1e-13)
    expected = one_by_one(lambda a: xmsa.pdist(a, metric, missing=missing), x)
    np.testing.assert_allclose(xmsa.pdist(x, metric, missing=missing), expected, rtol=1e-13)


def test_a_matrix_or_a_list_is_shared(backend64):
    x, y = noise(2, 3, 4, 5), noise(6, 5, seed=1)
    expected = np.linalg.norm(x[..., None, :] - y, axis=-1)
    for shared in (backend64.array(y), y.tolist()):
        backend64.assert_close(xmsa.cdist(backend64.array(x), shared), expected)
        backend64.assert_close(xmsa.cdist(shared, backend64.array(x)), expected.mT)
    backend64.assert_close(xmsa.cdist(backend64.array(x), y[None]), expected)


def test_rows_of_different_matrices_may_be_opposite():
    x = noise(1, 4, 3) * [[[1]], [[-1]]]
    np.testing.assert_allclose(xmsa.pdist(x, "braycurtis"), [distance.pdist(x[0], "braycurtis")] * 2)


# Scalings


def test_scalings_on_every_back_end(backend, together):
    x = (noise(2, 3, 20, 4) + backend.pick(1e9, 1e4)).astype(backend.precision)
    x[1, 2, :, 3] = 0.1
    d = x.astype(float) - x[..., :1, :]
    z = (d - d.mean(-2, keepdims=True)) / np.maximum(d.std(-2, keepdims=True), 1e-30)
    share = (d - d.min(-2, keepdims=True)) / np.maximum(np.ptp(d, axis=-2, keepdims=True), 1e-30)
    atol = backend.pick(1e-13, 1e-6)
    backend.assert_close(xmsa.zscore(backend.array(x), correction=0), z, atol=atol)
    backend.assert_close(xmsa.minmax(backend.array(x), feature_range=(1, 3)), 1 + 2 * share)
    share[..., 1] = 1 - share[..., 1]
    backend.assert_close(xmsa.efficacy(backend.array(x), kinds={1: "min"}), 60 + 40 * share)


def test_zscores_of_long_columns_with_huge_means(backend):
    x = (noise(2, 20_000, 2) + backend.pick(1e11, 1e3)).astype(backend.precision)
    d = x.astype(float) - x[:, :1]
    expected = (d - d.mean(1, keepdims=True)) / d.std(1, ddof=1, keepdims=True)
    backend.assert_close(xmsa.zscore(backend.array(x)), expected, rtol=0, atol=backend.pick(1e-13, 2e-6))


def awkward_columns(dtype):
    x = noise(7, 15, 12)
    x[1, :, 0] *= 1e-17  # Dead.
    x[2] *= 1e-20  # Small, but none is dead.
    x[3, :, 5] = 0.1 + np.finfo(dtype).eps / 16 * (np.arange(15) % 2)
    x[4] *= np.finfo(dtype).max / 100
    x[5, :, :6] *= 1e-17  # Two units.
    return x.astype(dtype)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_each_matrix_has_its_own_dead_columns(backend, scaling):
    x = awkward_columns(backend.precision)
    scaled = scaling(backend.array(x))
    backend.assert_close(scaled, one_by_one(scaling, x), atol=backend.pick(1e-13, 1e-6))
    flat = np.ptp(backend.host(scaled), axis=1) == 0
    assert np.argwhere(flat).tolist() == [[1, 0], [3, 5]]


@pytest.mark.parametrize("missing", ["drop", "pairwise"])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_scalings_with_gaps(scaling, missing):
    x = noise(4, 6, 3)
    x[2, 1, 0] = np.nan
    expected = one_by_one(lambda a: scaling(a, missing=missing), x)
    np.testing.assert_allclose(scaling(x, missing=missing), expected, atol=1e-13)


def test_efficacy_options_apply_to_each_matrix(together):
    x = noise(3, 8, 4)
    options = {
        "kinds": ["min", 0.2, (-1, 0), "max"],
        "satisfactory": {3: 9},
        "unacceptable": [8, None, 5, -9],
    }
    expected = one_by_one(lambda a: xmsa.efficacy(a, **options), x)
    np.testing.assert_allclose(xmsa.efficacy(x, **options), expected, rtol=1e-14)


# Least squares


def test_lstsq_on_every_back_end(backend, together):
    a, b = (x.astype(backend.precision) for x in (noise(2, 1, 20, 11), noise(3, 20, 2, seed=1)))
    fit = xmsa.lstsq(backend.array(a), backend.array(b))
    wide = a.astype(float), b.astype(float)
    backend.assert_close(fit.solution, one_by_one(lambda a, b: np.linalg.lstsq(a, b)[0], *wide))
    backend.assert_close(fit.residuals, one_by_one(lambda a, b: np.linalg.lstsq(a, b)[1], *wide))
    assert (backend.host(fit.rank).tolist(), fit.solver) == ([[11] * 3] * 2, "cholesky")


def awkward_designs(dtype):
    a = noise(9, 30, 12)
    a[1, :, 3] = a[1, :, 4] + a[1, :, 5]
    a[2, :, 0] = 0
    a[3, :, 0] *= 1e-17
    a[4] *= 10.0 ** np.arange(-6, 6)
    a[5, :, :2] = np.c_[np.ones(30), (1.7e9 if dtype == "float64" else 1e3) + np.arange(30)]
    a[6] *= np.finfo(dtype).max ** 0.6
    a[7, :, 0] = 1 + 1e-15 * a[7, :, 0]
    return a.astype(dtype)


def test_each_matrix_has_its_own_rank(backend):
    a, b = awkward_designs(backend.precision), noise(9, 30, seed=1).astype(backend.precision)
    fit, fits = xmsa.lstsq(backend.array(a), backend.array(b)), list(map(xmsa.lstsq, a, b))
    assert backend.host(fit.rank).tolist() == [12, 11, 11, 11, 12, 12, 12, 12, 12]
    rtol = backend.pick(1e-9, 2e-3)
    backend.assert_close(fit.solution, [each.solution for each in fits], rtol=rtol)
    backend.assert_close(fit.residuals, [each.residuals for each in fits])
    assert fit.solver is None


def exact_solution(a, b):
    """By elimination on the normal equations, in fractions."""
    a, b = (np.vectorize(Fraction)(x) for x in (a, b))
    system = np.c_[a.T @ a, a.T @ b]
    for j in range(len(system)):
        system[j] /= system[j, j]
        system -= np.outer(system[:, j] * (np.arange(len(system)) != j), system[j])
    return system[:, -1].astype(float), float(sum((b - a @ system[:, -1]) ** 2))


@pytest.mark.parametrize("collinearity", [1, 1e-1, 1e-3])
@pytest.mark.parametrize("scatter", [1e3, 1e-2, 1e-9])
def test_lstsq_keeps_the_digits_of_exact_arithmetic(together, collinearity, scatter):
    a = noise(4, 12, 3) * collinearity + noise(4, 12, 1, seed=1)
    b = a @ [1.0, -2, 3] + scatter * noise(4, 12, seed=2)
    fit, (solution, rss) = xmsa.lstsq(a, b), map(np.array, zip(*map(exact_solution, a, b), strict=True))
    assert np.all(np.abs(fit.solution - solution) <= 2e-13 * np.abs(solution).max(axis=1, keepdims=True))
    np.testing.assert_allclose(fit.residuals, rss, rtol=1e-11)


def test_a_square_system_leaves_no_residual(backend, together):
    a = noise(5, 4, 4) + 4 * np.eye(4)
    assert (
        backend.host(xmsa.lstsq(backend.array(a), backend.array(noise(5, 4))).residuals).tolist() == [0] * 5
    )


@pytest.mark.parametrize(
    ("a", "b", "solution"),
    [
        ((3, 5, 2), (5,), (3, 2)),
        ((3, 5, 2), (3, 5), (3, 2)),
        ((3, 5, 2), (5, 4), (3, 2, 4)),
        ((5, 5, 2), (5, 5), (5, 2)),
        ((5, 2), (3, 5, 1), (3, 2, 1)),
        ((5,), (3, 5, 4), (3, 1, 4)),
        ((3, 2, 5), (3, 2), (3, 5)),
    ],
)
@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_shapes_of_lstsq(a, b, solution, solver):
    a, b = noise(*a), noise(*b, seed=1)
    fit = xmsa.lstsq(a, b, solver=solver)
    expected = np.linalg.pinv(a[:, None] if a.ndim == 1 else a) @ (b[..., None] if len(solution) == 2 else b)
    np.testing.assert_allclose(fit.solution, expected.reshape(solution), rtol=1e-10, strict=True)
    assert (fit.rank.shape, fit.residuals.shape) == (solution[:1], solution[:1] + solution[2:])
    assert fit.summary().tables[0].shape[0] == solution[0] * solution[1]


def test_lstsq_lists_the_dropped_rows(backend64, tmp_path):
    a, b = noise(3, 8, 2), noise(3, 8, seed=1)
    a[0, 5, 1] = b[2, 3] = np.nan
    fit = xmsa.lstsq(backend64.array(a), b, missing="drop")
    kept = np.isfinite(a.sum(-1) + b)
    backend64.assert_close(fit.solution, [np.linalg.lstsq(a[k, kept[k]], b[k, kept[k]])[0] for k in range(3)])
    assert (backend64.host(fit.dropped).tolist(), fit.n_dropped) == ([[0, 5], [2, 3]], 2)
    assert "for 3 matrices (2 incomplete" in fit.summary()
    with pytest.raises(xmsa.InputError, match="stack"):
        xmsa.save(fit, tmp_path / "fit.npz")


# Fitted results


def methods_of_fits(x):
    y = x @ np.arange(6.0) + noise(len(x), seed=3)
    pca, scaler, ols = xmsa.pca(x, 6), xmsa.scaler(x), xmsa.ols(x, np.c_[y, -y])
    return {
        "scaler": scaler.transform,
        "scaler inverse": scaler.inverse_transform,
        "pca": pca.transform,
        "pca inverse": pca.inverse_transform,
        "pca t2": pca.hotelling_t2,
        "pca contributions": lambda rows: pca.row_contributions(rows, weights=[1, 2, 3, 4]),
        "factor": xmsa.factor(x, 1).transform,
        "composite": xmsa.composite(x, 1).transform,
        "ols": ols.predict,
        "ols interval": ols.confidence_interval,
        "ols weighted interval": lambda rows: ols.prediction_interval(rows, weights=[1, 2, 3, 4]),
        "ridge": xmsa.ridge(x, y).predict,
        "pls": xmsa.pls(x, y, 2).transform,
        "stepwise": xmsa.stepwise(x, y).predict,
        "profile": xmsa.profile(x, np.arange(len(x)) % 3, metric="cosine").predict,
    }


def test_fitted_results_take_stacks():
    x = noise(2, 3, 4, 6, seed=1)
    for name, method in methods_of_fits(noise(40, 6) + noise(40, 1, seed=2)).items():
        expected = one_by_one(method, x)
        np.testing.assert_allclose(method(x), expected, atol=1e-12, strict=True, err_msg=name)
        np.testing.assert_array_equal(method(x[:, :0]), expected[:, :0], strict=True, err_msg=name)
        with pytest.raises(xmsa.InputError, match=r"matrix \[1, 2\].* row 3") as caught:
            method(np.where(x == x[1, 2, 3, 5], np.nan, x))
        assert (caught.value.matrix, caught.value.row) == ((1, 2), 3)


def test_a_transform_on_every_back_end(backend):
    rows, x = noise(20, 3), noise(2, 4, 3, seed=1)
    x[1, 2, 0] = np.nan
    expected = (x - rows.mean(0)) / rows.std(0, ddof=1)
    expected[1, 2] = np.nan
    fit = xmsa.scaler(backend.array(rows), missing="drop")
    backend.assert_close(fit.transform(backend.array(x)), expected, atol=1e-6)
    backend.assert_close(fit.transform(backend.array(x[:0])), expected[:0])


def test_a_warning_names_its_matrix():
    rows, x = noise(20, 1) * [1, 2], noise(3, 4, 1) * [1, 2]
    with pytest.warns(xmsa.StatisticalWarning, match="rank"):
        fit = xmsa.ols(rows, noise(20, seed=1))
    x[2, 1, 0] += 1
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit.predict(x)
    assert [(found.message.matrix, found.message.rows) for found in caught] == [((2,), (1,))]


# What all share

CALLS = {
    "zscore": xmsa.zscore,
    "minmax": xmsa.minmax,
    "efficacy": xmsa.efficacy,
    "pdist": xmsa.pdist,
    "pdist cosine": lambda x: xmsa.pdist(x, "cosine"),
    "cdist": lambda x: xmsa.cdist(x, x[..., :2, :]),
    "cdist mahalanobis": lambda x: xmsa.cdist(x, x, "mahalanobis"),
    "lstsq": lambda x: xmsa.lstsq(x, x[..., 0] ** 2).solution,
    "lstsq residuals": lambda x: xmsa.lstsq(x, x[..., :2] ** 2).residuals,
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def test_an_empty_stack_gives_an_empty_result(backend):
    for call in CALLS.values():
        shape = call(noise(7, 5)).shape
        backend.assert_close(call(backend.array(np.zeros((2, 0, 7, 5)))), np.zeros((2, 0, *shape)))
    backend.assert_close(xmsa.pdist(backend.array(np.ones((2, 1, 5)))), np.zeros((2, 0)))
    fit = xmsa.lstsq(backend.array(np.ones((0, 7, 5))), [1.0] * 7)
    backend.assert_close(fit.solution, np.zeros((0, 5)))


@each_call
def test_an_error_names_its_matrix(call):
    x = noise(2, 3, 7, 5)
    x[1, 0, 4, 2] = np.nan
    with pytest.raises(xmsa.InputError, match=r"^In matrix \[1, 0\] .* row 4, column 2.*missing=") as caught:
        call(x)
    assert (caught.value.matrix, caught.value.row, caught.value.column) == ((1, 0), 4, 2)


def test_the_index_is_that_of_the_argument_at_fault():
    x, y = noise(2, 1, 4, 3), noise(5, 4, 3)
    y[3, 1] = 0
    for other, matrix in ((y, (3,)), (y[3], None)):
        with pytest.raises(xmsa.InputError, match="row 1 of y is all zeros") as caught:
            xmsa.cdist(x, other, "cosine")
        assert caught.value.matrix == matrix


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: xmsa.cdist(x, x[:2]), "do not broadcast"),
        (lambda x: xmsa.cdist(x[:0], x[0, :, :2]), "same columns"),
        (lambda x: xmsa.cdist(x, x[0, 0]), "y must be 2-D"),
        (lambda x: xmsa.pdist(x[:0], "cosin"), "^Unknown metric"),
        (lambda x: xmsa.pdist(x, "minkowski", p=-1), "^p must be"),
        (lambda x: xmsa.zscore(x, correction=-1), "^correction must be"),
        (lambda x: xmsa.zscore(x[:, :0]), "is empty"),
        (lambda x: xmsa.zscore(x[:, :1]), "1 row"),
        (lambda x: xmsa.zscore(x * 1j), "real numbers"),
        (lambda x: xmsa.zscore(np.ma.masked_greater(x, 1)), "masked"),
        (lambda x: xmsa.zscore(list(x)), "stack them into one array"),
        (lambda x: xmsa.pdist(list(x)), "one array and not a list"),
        (lambda x: xmsa.lstsq(x, x[:, :3, 0]), "a vector for each matrix"),
        (lambda x: xmsa.lstsq([[1, 2], [3]], x), "different lengths"),
        (xmsa.pca, r"one matrix at a time, or reshape it to \(-1, 4\)"),
        (xmsa.linkage, "one matrix at a time"),
        (lambda x: xmsa.squareform(xmsa.pdist(x)), "one at a time"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((xmsa.InputError, xmsa.InputTypeError), match=message):
        call(noise(3, 6, 4))


@each_call
def test_other_dtypes_and_layouts(call):
    x = np.random.default_rng(0).integers(1, 12, size=(3, 9, 5))
    expected = one_by_one(call, x.astype(float))
    for stack in (x, x.astype(np.uint8), x.astype(object), x.astype(">f8"), np.asfortranarray(x, float)):
        np.testing.assert_allclose(call(stack), expected, rtol=1e-10, atol=1e-12, strict=True)


def test_huge_integers_are_judged_within_their_matrix():
    x = np.arange(200 * 3).reshape(200, 3, 1)
    x[1] += 2**62
    for call in (xmsa.zscore, lambda x: xmsa.cdist(x, x[1, :1])):
        with pytest.raises(xmsa.InputError, match=r"matrix \[1\].*too close together"):
            call(x)


@each_call
def test_a_long_stack_is_taken_in_pieces(call, monkeypatch):
    for name in ("STACKED_ENTRIES", "STACKED_TERMS", "CPU_TILE"):
        monkeypatch.setattr(thresholds, name, 300)
    x = noise(23, 7, 5)
    for policy in ("never", "always"):
        with xmsa.kernel_policy(policy):
            np.testing.assert_allclose(call(x), one_by_one(call, x), rtol=1e-10, atol=1e-12)


@each_call
def test_gradients_are_those_of_each_matrix(call):
    torch = pytest.importorskip("torch")
    x = torch.tensor(noise(2, 2, 7, 5), requires_grad=True)
    assert torch.autograd.gradcheck(call, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(call, x, fast_mode=True)
    torch.testing.assert_close(call(x)[1, 0], call(x[1, 0]))
    assert torch.autograd.grad(call(x[:0]).sum(), x)[0].count_nonzero() == 0


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_formula_of_the_gradient_serves_a_stack(metric, dtype, monkeypatch):
    torch = pytest.importorskip("torch")
    x = noise(5, 70, 6)
    x[:, 9], x[3, 50] = x[:, 2] + 1e-4 * noise(5, 6), x[3, 4]
    x = torch.tensor(x.astype(dtype), requires_grad=True)
    options = {"metric": metric, "w": [1, 2, 3, 0, 5, 6]}
    for call in (
        lambda x: xmsa.pdist(x, **options),
        lambda x: xmsa.cdist(x, x, **options),
        lambda x: xmsa.cdist(x[..., :8, :], x[..., 8:, :], **options),
    ):
        recorded = torch.stack([call(matrix) for matrix in x.double()])
        slope = torch.tensor(noise(*recorded.shape))
        with monkeypatch.context() as patch:
            patch.setattr(thresholds, "RECORDED_TERMS", 0)
            patch.setattr(thresholds, "TENSOR_TILE", 10_000)
            found = torch.autograd.grad(call(x), x, slope.to(x.dtype))
        tolerance = 1e-10 if dtype == "float64" else 1e-3
        torch.testing.assert_close(found, torch.autograd.grad(recorded, x, slope), rtol=0, atol=tolerance)


@pytest.mark.parametrize("call", ["lstsq", "cdist"])
def test_an_awkward_matrix_does_not_spoil_a_shared_gradient(call):
    torch = pytest.importorskip("torch")
    x = noise(4, 9, 3)
    x[1, :, 2], x[2, 4, 1], x[3, 1] = 0, np.nan, x[3, 0]
    x, y = torch.tensor(x, requires_grad=True), torch.tensor(x[3] + 0, requires_grad=True)

    def loss(x):
        found = (
            xmsa.lstsq(x, y, missing="drop").solution if call == "lstsq" else xmsa.cdist(x, y, missing="drop")
        )
        return found.nan_to_num().square().sum()

    found, expected = torch.autograd.grad(loss(x), (x, y)), torch.autograd.grad(sum(map(loss, x)), (x, y))
    torch.testing.assert_close(found, expected)


@each_call
def test_autocast_and_half_precision_change_nothing(call):
    torch = pytest.importorskip("torch")
    x = torch.tensor(noise(3, 20, 5) * 4).round().bfloat16()
    expected = call(x.float())
    with torch.autocast("cpu"):
        torch.testing.assert_close(call(x.requires_grad_()), expected)
