"""Principal components against R, Octave, exact values and the SVD."""

import functools
import itertools
import tracemalloc

import mpmath
import numpy as np
import pytest

import xmsa
from tests.optional import optional

pd = optional("pandas")

TOTAL = np.array([[1, 2, 3], [2, 1, 3], [4, 5, 9], [7, 3, 10], [3, 9, 12]]) / 10
SHAPES = [(40, 6), (7, 7), (6, 7), (9, 30)]


def table(n, p, seed=0):
    generator = np.random.default_rng(seed)
    return generator.normal(size=(n, p)) @ generator.normal(size=(p, p)) + generator.normal(size=p)


def by_svd(x, standardize=False):
    """The scaled data, and its non-zero variances and components."""
    z = (x - x.mean(axis=0)) / (x.std(axis=0, ddof=1) if standardize else 1)
    _, singular, axes = np.linalg.svd(z, full_matrices=False)
    rank = min(len(x) - 1, x.shape[1])
    return z, singular[:rank] ** 2 / (len(x) - 1), axes[:rank] * np.sign(axes[:rank].sum(axis=1))[:, None]


def test_gj(backend, reference):
    expected = reference.expected("gj")["octave"]["pca"]
    order = np.random.default_rng(0).permutation(30)
    x = backend.array(reference.table("gj/gj.txt")[order])
    fit = xmsa.pca(x, 4, standardize=True)
    atol = backend.pick(1e-10, 2e-5)
    backend.assert_close(fit.eigenvalues, expected["eigenvalues"], rtol=0, atol=atol)
    backend.assert_close(fit.components.T, np.array(expected["eigenvectors_by_column"])[:, :4], atol=atol)
    backend.assert_close(fit.transform(x), np.array(expected["scores"])[order], atol=atol)


@pytest.mark.parametrize("standardize", [True, False])
def test_usarrests(backend, reference, standardize):
    expected = reference.expected("usarrests")["prcomp_scaled" if standardize else "prcomp_unscaled"]
    x = backend.array(reference.table("usarrests/usarrests.csv", usecols=range(1, 5)))
    fit = xmsa.pca(x, standardize=standardize)
    flip = np.sign(np.sum(expected["rotation"], axis=0))
    backend.assert_close(fit.deviations, expected["sdev"])
    backend.assert_close(fit.explained_ratio, expected["proportion"])
    backend.assert_close(fit.components.T, expected["rotation"] * flip, atol=backend.pick(1e-10, 1e-5))
    backend.assert_close(fit.transform(x), expected["x"] * flip, atol=backend.pick(1e-10, 1e-4))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("standardize", [True, False])
def test_every_output_matches_the_svd(backend, shape, standardize):
    data, (n, p) = table(*shape), shape
    z, values, axes = by_svd(data, standardize)
    x, scores = backend.array(data), z @ axes[:3].T
    fit = xmsa.pca(x, 3, standardize=standardize)
    loadings = np.corrcoef(data.T, scores.T)[:p, p:]
    assert (fit.n_components, fit.rank, fit.n) == (3, len(values), n)
    rebuilt = scores @ axes[:3]
    for actual, expected in [
        (fit.eigenvalues, np.pad(values, (0, p - len(values)))),
        (fit.components, axes[:3]),
        (fit.transform(x), scores),
        ((x - fit.mean) @ fit.projection, scores),
        (fit.loadings, loadings),
        (fit.communalities, np.sum(loadings**2, axis=1)),
        (fit.contributions, axes[:3].T ** 2),
        (fit.hotelling_t2(x), np.sum(scores**2 / values[:3], axis=1)),
        (fit.reconstruction_error(x), np.sum((z - rebuilt) ** 2, axis=1)),
        (fit.row_cos2(x), scores**2 / np.sum(z**2, axis=1, keepdims=True)),
        (fit.row_contributions(x), scores**2 / np.sum(scores**2, axis=0)),
        ((fit.inverse_transform(fit.transform(x)) - fit.mean) / fit.scale, rebuilt),
    ]:
        backend.assert_close(actual, expected, atol=backend.pick(1e-11, 2e-5) * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(40, 6), (9, 30)])
@pytest.mark.parametrize("whiten", [True, "zca"])
def test_whitening(backend, shape, whiten):
    data = table(*shape, seed=3)
    z, values, axes = by_svd(data)
    x, atol = backend.array(data), backend.pick(1e-10, 2e-3)
    fit = xmsa.pca(x, whiten=whiten)
    expected = z @ axes.T / np.sqrt(values) @ (axes if whiten == "zca" else np.eye(len(axes)))
    backend.assert_close(fit.transform(x), expected, atol=atol)
    backend.assert_close(fit.transform(x[:1, :]), expected[:1], atol=atol)
    backend.assert_close((x - fit.mean) @ fit.projection, expected, atol=atol)
    backend.assert_close(fit.inverse_transform(fit.transform(x)), data, atol=atol)


@pytest.mark.parametrize("shape", [(40, 6), (9, 30)])
def test_batches_and_matrices_agree_with_the_table(backend64, shape):
    data = table(*shape)
    whole = xmsa.pca(backend64.array(data))
    batches = (backend64.array(part) for part in np.array_split(data, 4))
    for source in (batches, xmsa.Moments.from_matrix(backend64.array(np.cov(data.T)))):
        fit = xmsa.pca(source)
        backend64.assert_close(fit.eigenvalues, backend64.host(whole.eigenvalues))
        backend64.assert_close(fit.components, backend64.host(whole.components), atol=1e-10)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(9000, 20), (60, 5000)])
def test_tiled_paths(backend, shape, order):
    data = np.random.default_rng(1).normal(size=shape) * np.linspace(3, 1, shape[1]) ** 2 + 50
    data = np.asarray(data, backend.precision, order)
    x = data if backend.xp is np else backend.array(data)
    z, values, _ = by_svd(data.astype(float))
    fit = xmsa.pca(x)
    backend.assert_close(fit.eigenvalues[: len(values)], values)
    scores = fit.transform(x)
    backend.assert_close(scores, z @ backend.host(fit.components).T, atol=backend.pick(1e-10, 2e-4))
    backend.assert_close(fit.inverse_transform(scores), data, atol=backend.pick(1e-10, 2e-4))


def test_counts_shares_and_rules(backend):
    matrix = backend.array(np.diag([5.0, 3.5, 1.0, 0.5, 0.0]))
    for request, k in [(None, 4), (1, 1), (5, 5), (0.5, 1), (0.85, 2), (0.851, 3), (1.0, 4), ("kaiser", 2)]:
        assert xmsa.pca(xmsa.Moments.from_matrix(matrix), request).n_components == k
    with pytest.warns(xmsa.StatisticalWarning, match="No component"):
        assert xmsa.pca(xmsa.Moments.from_matrix(matrix), "kaiser", standardize=True).n_components == 1


def test_parallel_analysis_finds_the_planted_components(backend):
    generator = np.random.default_rng(5)
    data = np.repeat(generator.normal(size=(300, 3)), 5, axis=1) + generator.normal(size=(300, 15))
    fit = xmsa.pca(backend.array(data), "parallel", standardize=True)
    assert fit.n_components == 3
    backend.assert_close(fit.parallel_thresholds(), backend.host(fit.thresholds))
    backend.assert_close(fit.thresholds, xmsa.pca(data, standardize=True).parallel_thresholds())
    assert not np.array_equal(backend.host(fit.parallel_thresholds(seed=1)), backend.host(fit.thresholds))


@pytest.mark.parametrize("shape", [(50, 8), (8, 20)])
def test_parallel_thresholds_match_simulated_tables(shape):
    noise = np.random.default_rng(0).normal(size=(1000, *shape))
    fit = xmsa.pca(noise[0] * np.linspace(1, 2, shape[1]))
    z = (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, keepdims=True) * fit.moments.std
    simulated = np.quantile(np.linalg.eigvalsh(z.mT @ z / shape[0]), 0.95, axis=0)[::-1]
    np.testing.assert_allclose(fit.parallel_thresholds(), simulated, rtol=0.06, atol=1e-12)


def test_a_constant_column_never_becomes_a_component(backend):
    x = backend.array(np.c_[np.full(6, 0.1), [1, 2, 4, 7, 11, 16], [2, 1, 5, 3, 9, 4]])
    fit = xmsa.pca(x, standardize=True)
    backend.assert_close(fit.eigenvalues, [1.5386185, 0.4613815, 0], rtol=1e-6)
    assert fit.n_components == 2
    assert not backend.host(fit.components)[:, 0].any()
    backend.assert_close(fit.communalities, [0, 1, 1])


def test_long_float32_columns(backend):
    x = backend.array(np.tile(np.float32([[100.1, 1], [100.3, 2]]), (100000, 1)))
    backend.assert_close(xmsa.pca(x).eigenvalues, [0.2600018, 0], rtol=1e-5)


@pytest.mark.parametrize("repeats", [10, 20000])
def test_large_mean(backend, repeats):
    spread = np.tile([[2.0, 0], [-2, 0], [0, 1], [0, -1]], (repeats, 1))
    x, n = backend.array(backend.pick(1e9, 1e4) + spread), 4 * repeats
    fit = xmsa.pca(x)
    backend.assert_close(fit.eigenvalues, np.array([2, 0.5]) * n / (n - 1))
    backend.assert_close(fit.transform(x), spread, atol=1e-6)


def test_scores_use_the_mean_beyond_the_precision_of_float32():
    x = np.float32(1e6) + np.float32([[0], [1], [1]])
    np.testing.assert_allclose(xmsa.pca(x).transform(x)[:, 0], [-2 / 3, 1 / 3, 1 / 3], rtol=1e-6)


def test_residuals_use_the_mean_beyond_the_precision_of_float32():
    x = np.float32(1e6) + np.float32([[-9, 0], [0, 1], [9, 0]])
    np.testing.assert_allclose(xmsa.pca(x, 1).reconstruction_error(x), [1 / 9, 4 / 9, 1 / 9], rtol=1e-5)


def test_signs_survive_any_row_order(backend):
    data = np.array([[1.0, 2], [2, 1], [3, 5], [5, 4], [6, 9]])
    for order in list(itertools.permutations(range(5)))[::11]:
        fit = xmsa.pca(backend.array(data[list(order)]), standardize=True)
        backend.assert_close(fit.eigenvalues, [1.8361297283, 0.1638702717], rtol=backend.pick(1e-9, 1e-5))
        backend.assert_close(fit.components, np.array([[1, 1], [1, -1]]) / np.sqrt(2))


def test_sign_rule(backend):
    from xmsa._decomposition.spectrum import signs

    columns = backend.array([[-1, 1e-12, 1, 0, 3], [-2, -1, -1, 0, -1], [2, 1, -1e-12, 0, -1]])
    backend.assert_close(signs(columns, backend.precision), [-1, -1, 1, 1, 1])


def test_null_components_are_zero(backend):
    x = backend.array(TOTAL)
    fit = xmsa.pca(x, 3, whiten=True)
    backend.assert_close(fit.eigenvalues, [0.26773299, 0.05826701, 0], rtol=1e-6)
    assert fit.rank == xmsa.pca(x).n_components == 2
    assert not backend.host(fit.transform(x))[:, 2].any()


@pytest.mark.parametrize("shape", [(3000, 40), (200, 150), (30, 400)])
def test_rank_of_low_rank_data(backend, shape):
    generator = np.random.default_rng(2)
    data = generator.normal(size=(shape[0], 7)) @ generator.normal(size=(7, shape[1])) + 100
    assert xmsa.pca(backend.array(data)).rank == 7
    assert xmsa.pca(backend.array(data * np.geomspace(1e-4, 1e4, shape[1]))).rank == 7


@pytest.mark.parametrize("shape", [(512, 2), (1000, 4), (20000, 3)])
def test_dummy_variables_lose_one_dimension(backend, shape):
    generator, (n, p) = np.random.default_rng(0), shape
    for _ in range(10):
        dummies = np.eye(p)[generator.integers(p, size=n)] * generator.uniform(0.1, 3, p)
        assert xmsa.pca(backend.array(dummies), standardize=True).rank == p - 1


def test_a_matrix_passed_as_observations_is_noticed(backend):
    with pytest.warns(xmsa.StatisticalWarning, match="from_matrix"):
        xmsa.pca(backend.array(np.cov(table(20, 4).T)))
    assert xmsa.pca(backend.array(np.eye(4))).rank == 3


def test_no_approximation_by_shape(backend):
    x = backend.array(np.sin(np.arange(501 * 60.0).reshape(501, 60) ** 2))
    backend.assert_close(xmsa.pca(x, 2).eigenvalues[:2], [0.7605731, 0.7479700], rtol=1e-6)


@pytest.mark.parametrize("shape", [(60, 30), (9, 14)])
@pytest.mark.parametrize("decades", [2, 12])
def test_wildly_different_units_keep_their_small_components(backend, shape, decades):
    generator = np.random.default_rng(4)
    units = generator.permutation(np.logspace(-decades, decades, shape[1]))
    data = ((generator.normal(size=shape) + generator.normal(size=(shape[0], 1))) * units).astype("float32")
    fit = xmsa.pca(backend.array(data), whiten=True)
    rank = min(shape[0] - 1, shape[1])
    assert fit.rank == rank
    backend.assert_close(
        fit.eigenvalues[:rank], exact_variances(data.tobytes(), shape)[:rank], rtol=backend.pick(1e-9, 1e-4)
    )
    scores = backend.host(fit.transform(backend.array(data)))
    np.testing.assert_allclose(np.cov(scores.T), np.eye(rank), atol=backend.pick(1e-8, 1e-3))
    backend.assert_close(fit.communalities, np.ones(shape[1]), rtol=backend.pick(1e-8, 1e-4))


@functools.cache
def exact_variances(buffer, shape):
    with mpmath.workdps(80):
        x, n = mpmath.matrix(np.frombuffer(buffer, "float32").reshape(shape).tolist()), shape[0]
        z = x - mpmath.ones(n) * x / n
        return [float(value) for value in mpmath.eigsy(z.T * z / (n - 1), eigvals_only=True)][::-1]


def test_a_dependency_in_large_units_does_not_hide_a_small_column(backend):
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    fit = xmsa.pca(backend.array(np.c_[1e12 * a, 1e-12 * b, np.ones(50), 3e12 * a]))
    small = 1e-24 * b.var(ddof=1) * (1 - np.corrcoef(a, b)[0, 1] ** 2)
    backend.assert_close(fit.eigenvalues, [1e25 * a.var(ddof=1), small, 0, 0])


def test_collinearity_names_each_dependency_apart(backend):
    a, b, c, d, e, noise = np.random.default_rng(0).normal(size=(6, 200))
    data = np.c_[a, b, 1e4 * (a + b), c, -2 * c, np.ones(200), d, d + 0.02 * noise, e]
    found = xmsa.pca(backend.array(data), 1).collinearity()
    assert [item.variables for item in found] == [(0, 1, 2), (3, 4), (5,), (6, 7)]
    assert [item.variance for item in found[:3]] == [0, 0, 0]
    assert found[3].variance == pytest.approx(1 - np.corrcoef(data[:, 6:8].T)[0, 1], rel=0.05)
    assert found[1].coefficients == pytest.approx([0.5**0.5] * 2, rel=1e-4)


@pytest.mark.parametrize("rows", [5, 2])
def test_frames_are_matched_by_name(rows):
    frame = pd.DataFrame(TOTAL[:rows], columns=["a", "b", "total"])
    fit = xmsa.pca(frame)
    np.testing.assert_array_equal(fit.transform(frame[["total", "a", "b"]]), fit.transform(frame))
    with pytest.raises(ValueError, match="lacks the fitted column"):
        fit.hotelling_t2(frame[["a", "b"]])
    assert "total" in fit.summary()
    assert ("'a', 'b', 'total' are collinear" in fit.summary()) == (rows == 5)


def test_wide_data_needs_no_square_matrix_and_tall_data_no_copy():
    generator = np.random.default_rng(0)
    for x in (generator.normal(size=(100, 40_000)), generator.normal(size=(400_000, 20))):
        xmsa.pca(x, 2)
        tracemalloc.start()
        xmsa.pca(x, 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes / 2


@pytest.mark.parametrize("shape", [(12, 4), (4, 12)])
def test_views_and_integers(shape):
    whole = np.random.default_rng(0).integers(0, 200, shape).astype(np.uint8)
    expected = by_svd(whole.astype(float))[1]
    for x in (whole, whole[::-1], whole.astype(">f8"), np.asfortranarray(whole, float), whole.tolist()):
        before = np.array(x)
        fit = xmsa.pca(x)
        np.testing.assert_allclose(fit.transform(x).var(axis=0, ddof=1), expected, rtol=1e-10)
        np.testing.assert_array_equal(x, before)


def test_indefinite_matrices_are_refused(backend):
    matrix = np.array([[1, 0.9, 0.9], [0.9, 1, -0.2], [0.9, -0.2, 1]])
    for units in (np.ones(3), np.array([1e6, 1, 1e-6])):
        with pytest.raises(ValueError, match="far from positive semi-definite"):
            xmsa.pca(xmsa.Moments.from_matrix(backend.array(matrix * np.outer(units, units))))


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (TOTAL, {"n_components": 0}, ValueError, "at least 1"),
        (TOTAL, {"n_components": 4}, ValueError, "from 1 to 3"),
        (TOTAL, {"n_components": 2.0}, ValueError, "a share above 0"),
        (TOTAL, {"n_components": np.nan}, ValueError, "a share above 0"),
        (TOTAL, {"n_components": "mle"}, ValueError, "'kaiser'"),
        (TOTAL, {"n_components": True}, TypeError, "a count"),
        (TOTAL, {"whiten": "cholesky"}, ValueError, "'zca'"),
        (TOTAL[:1], {}, ValueError, "1 row"),
        (np.ones((4, 2)), {}, ValueError, "Every column of x is constant"),
        (np.ones((2, 4)), {}, ValueError, "Every column of x is constant"),
        ([[1, 2, 3], [4, np.nan, 6]], {}, ValueError, "row 1, column 1"),
        ([1, 2, 3], {}, ValueError, "2-D"),
        (np.float32(TOTAL * 1e30), {}, ValueError, "too large or too small"),
        (TOTAL * 1e200, {}, ValueError, "too large or too small"),
        (TOTAL.T * 1e200, {}, ValueError, "too large or too small"),
        (TOTAL.T * 1e-200, {}, ValueError, "too large or too small"),
        (xmsa.Moments.from_matrix(np.eye(2)), {"n_components": "parallel"}, ValueError, "n=..."),
    ],
)
def test_bad_input(x, options, error, message):
    with pytest.raises(error, match=message):
        xmsa.pca(x, **options)


@pytest.mark.parametrize("data", [TOTAL, TOTAL.T])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_correlations_take_any_unit(data, unit):
    fit, plain = xmsa.pca(data * unit, standardize=True), xmsa.pca(data, standardize=True)
    np.testing.assert_allclose(fit.transform(data * unit), plain.transform(data), atol=1e-10)


@pytest.mark.parametrize("method", ["transform", "hotelling_t2", "reconstruction_error", "row_cos2"])
@pytest.mark.parametrize("n", [3, 20000])
def test_new_rows_are_checked(method, n):
    fit = xmsa.pca(np.c_[TOTAL, np.ones(5)], 1)
    x = np.ones((n, 4))
    x[2, 3] = np.nan
    with pytest.raises(ValueError, match="row 2, column 3"):
        getattr(fit, method)(x)


def test_errors_carry_their_argument():
    with pytest.raises(xmsa.InputError) as caught:
        xmsa.pca(TOTAL, 2.0)
    assert caught.value.argument == "n_components"
    with pytest.raises(xmsa.InputError, match="any 3 of the columns are collinear"):
        xmsa.pca(TOTAL.T).collinearity()


@pytest.mark.parametrize("mostly_tiny", [False, True])
def test_a_column_whose_squares_underflow_in_float32(backend, mostly_tiny):
    x = np.random.default_rng(0).normal(3, 1, size=(2000, 3)).astype("float32")
    x[:, 1] = (x[:, 1] + x[:, 0]) * np.float32(1e-33)
    if mostly_tiny:
        x[7::100, 1] = x[7::100, 2]
    fit = xmsa.pca(backend.array(x), standardize=True)
    exact = x.astype(float)
    backend.assert_close(fit.eigenvalues, np.linalg.eigvalsh(np.corrcoef(exact.T))[::-1])
    backend.assert_close(fit.mean, exact.mean(axis=0))
    backend.assert_close(fit.scale, exact.std(axis=0, ddof=1))
