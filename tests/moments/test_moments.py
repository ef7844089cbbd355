"""Moments against exact arithmetic and NumPy, on every back end."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import torch

import xmsa
from tests.optional import optional
from tests.summaries import joint_moments
from xmsa import Moments, moments
from xmsa._moments import results
from xmsa._moments.tables import column_moments
from xmsa._runtime.kernels import kernel_policy

pd = optional("pandas")


def table(n, p, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)) @ rng.normal(size=(p, p)) / np.sqrt(p) + rng.normal(size=p) * 5


def exact_cov(x):
    rows = np.vectorize(Fraction)(x.astype(float))
    centred = rows - rows.sum(axis=0) / len(rows)
    return (centred.T @ centred / (len(rows) - 1)).astype(float)


def assert_matches(backend, result, x, **weights):
    """Each covariance is judged against the spreads of its own two columns."""
    x = np.asarray(x, dtype=float)
    cov = np.atleast_2d(np.cov((x - x[-1]).T, **weights))
    std, tolerance = np.sqrt(np.diag(cov)), backend.pick(1e-12, 4e-6)
    mean = x[-1] + np.average(x - x[-1], axis=0, weights=weights.get("fweights"))
    backend.assert_close(result.mean, mean, rtol=tolerance, atol=tolerance * std.min())
    backend.assert_close(result.std, std, rtol=tolerance)
    backend.assert_close(result.corr, cov / np.outer(std, std), rtol=0, atol=tolerance)
    assert result.cov.dtype == backend.dtype
    assert np.all(np.abs(backend.host(result.cov) - cov) <= tolerance * np.outer(std, std))


@pytest.mark.parametrize("shape", [(2, 1), (7, 3), (5, 40), (513, 9), (3000, 33), (1100, 130), (70_001, 8)])
def test_moments_match_numpy(backend, shape):
    x = table(*shape).astype(backend.precision)
    result = moments(backend.array(x))
    assert_matches(backend, result, x)
    assert result.n == result.total_weight == shape[0]
    corr = backend.host(result.corr)
    assert np.array_equal(corr, corr.T)
    assert np.all(np.diag(corr) == 1)
    assert np.abs(corr).max() <= 1


@pytest.mark.parametrize("repeats", [10, 20_000])
def test_a_large_mean_costs_no_digits(backend, repeats):
    x = backend.pick(1e9, 1e4) + np.tile([[2.0, 0], [-2, 0], [0, 1], [0, -1]], (repeats, 1))
    expected = np.diag([8, 2]) * repeats / (4 * repeats - 1)
    backend.assert_close(moments(backend.array(x)).cov, expected, rtol=backend.pick(1e-14, 1e-6), atol=1e-12)


def test_long_columns_of_repeated_values(backend):
    result = moments(backend.array(np.tile(np.float32([[100.1, 1], [100.3, 2]]), (100_000, 1))))
    backend.assert_close(result.mean, [100.2, 1.5], rtol=1e-7)
    np.testing.assert_allclose(np.linalg.eigvalsh(backend.host(result.wide_cov)), [0, 0.2600018], atol=2e-7)


@pytest.mark.parametrize(
    "outliers", [slice(0, 1), slice(None, None, 2000)], ids=["first", "every sampled row"]
)
def test_outlying_rows_do_not_spoil_the_shift(backend, outliers):
    x = table(30_000, 3).astype(backend.precision)
    x[outliers] += [1e6, -1e5, 0]
    assert_matches(backend, moments(backend.array(x)), x)


@pytest.mark.parametrize("n", [6, 3000])
def test_constant_columns_are_exact(backend, n):
    tenth = np.dtype(backend.precision).type(0.1)
    noisy = np.resize([tenth, np.nextafter(tenth, tenth + 1)], n)
    x = np.c_[np.full(n, 0.1), np.arange(n), np.zeros(n), noisy, np.full(n, -3e30)]
    for source in (backend.array(x), [backend.array(part) for part in np.split(x, [1, 2, 5])]):
        result = moments(source)
        assert backend.host(result.constant).tolist() == [True, False, True, True, True]
        assert np.count_nonzero(backend.host(result.scatter)) == 1
        backend.assert_close(result.corr, np.diag([0.0, 1, 0, 0, 0]), rtol=0)


def test_one_different_value_among_many_is_not_constant(backend):
    x = np.ones((100_000, 1))
    x[77] += 64 * np.finfo(backend.precision).eps
    backend.assert_close(moments(backend.array(x)).std, [(x[77, 0] - 1) / np.sqrt(len(x))])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n", [9, 2000])
def test_extreme_magnitudes(backend, sign, n):
    factor = backend.pick(1e200, 1e30) ** sign
    x = np.c_[table(n, 2), np.r_[1, -1, np.zeros(n - 2)]]
    scaled = x * [factor, 1, factor]
    for source in (backend.array(scaled), [backend.array(part) for part in np.split(scaled, [1, 2, 5])]):
        result = moments(source)
        backend.assert_close(result.corr, np.corrcoef(x.T), atol=backend.pick(1e-13, 1e-5))
        backend.assert_close(result.std, x.std(axis=0, ddof=1) * [factor, 1, factor])
        with pytest.raises(ValueError, match="variance of column 0 is too large or too small"):
            _ = result.cov


def test_tiny_values_that_cancel_are_not_zeros(backend):
    tiny = backend.pick(1e-200, 1e-30)
    backend.assert_close(moments(backend.array([[-tiny, 0], [0, 0], [tiny, 0]])).std, [tiny, 0])


def test_tiny_and_ordinary_batches_merge(backend64):
    x = np.array([[1e-200], [3e-200], [1], [2]])
    result = moments(backend64.array(x[:2])) + moments(backend64.array(x[2:]))
    backend64.assert_close(result.cov, exact_cov(x))


@pytest.mark.parametrize("seed", range(4))
def test_any_split_adds_up_to_the_whole(backend64, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 3)) * [1, 1e-3, 1e5] + [1e12, -1e9, 0]
    parts = [part for part in np.split(x, np.sort(rng.integers(0, 60, 12))) if len(part)]
    total = sum(moments(backend64.array(parts[k])) for k in rng.permutation(len(parts)))
    assert total.n == 60
    backend64.assert_close(total.cov, exact_cov(x), rtol=1e-12)


@pytest.mark.parametrize("n", [12, 3001])
def test_weights_count_repeated_rows(backend, n):
    x, weights = table(n, 5).astype(backend.precision), np.arange(n) % 4
    x[0] = 1e20  # Its weight is zero.
    result = moments(backend.array(x), weights=backend.array(weights))
    assert_matches(backend, result, x, fweights=weights)
    assert (result.n, result.total_weight) == (np.count_nonzero(weights), weights.sum())
    backend.assert_close(
        column_moments(backend.array(x), weights=weights.tolist()).std, backend.host(result.std)
    )


def test_rows_without_weight_do_not_make_a_column_vary(backend):
    x = backend.array([[9, 9], [0.1, 0], [0.1, 0], [5, 5]])
    assert backend.host(moments(x, weights=[0, 1, 2, 0]).constant).all()


@pytest.mark.parametrize("factor", [1e-60, 1e60])
def test_the_scale_of_weights_does_not_change_correlations(backend, factor):
    x, weights = table(400, 3).astype(backend.precision), np.arange(1, 401)
    cov = np.cov(x.T, aweights=weights)
    result = moments(backend.array(x), weights=(weights * factor).tolist())
    backend.assert_close(result.corr, cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov))), atol=1e-6)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "negative in row 1"),
        ([1, 1, np.nan], "NaN .* row 2"),
        ([0, 0, 0], "all zero"),
        ([1e308] * 3, "too large to sum"),
        ([1, 1], r"shape \(2,\), but x has 3"),
        ([0.2, 0.3, 0.5], "sum to 1, but a variance needs more than 1. Scale them"),
    ],
)
def test_bad_weights(backend64, weights, message):
    with pytest.raises(ValueError, match=message):
        _ = moments(backend64.array(table(3, 2)), weights=weights).cov


@pytest.mark.parametrize("n", [20, 70_000])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_invalid_values_are_located(backend, n, value, word):
    x = np.ones((n, 8))
    x[n - 2, 5] = value
    with pytest.raises(ValueError, match=f"x has {word}.* row {n - 2}, column 5"):
        moments(backend.array(x))


def test_one_row_has_a_mean_but_no_variance(backend):
    result = moments(backend.array([[1, 2]]))
    backend.assert_close(result.mean, [1, 2])
    assert "1 rows" in result.summary()
    for name in ("std", "cov", "corr"):
        with pytest.raises(ValueError, match="1 row"):
            getattr(result, name)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_integers_become_float64(backend64, dtype):
    x = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, (700, 3)).astype(dtype)
    assert_matches(backend64, moments(backend64.array(x, dtype)), x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_becomes_float32_even_under_autocast(dtype):
    x = torch.tensor(100 * table(3000, 4)).to(dtype)
    with torch.autocast("cpu"):
        cov = moments(x).cov
    assert cov.dtype == torch.float32
    np.testing.assert_allclose(cov, np.cov(x.double().numpy().T), rtol=1e-5, atol=1e-2)


def test_a_device_without_float64():
    import array_api_strict as xp

    x = (table(3000, 3) + 1000).astype("float32")
    parts = [xp.asarray(part, device=xp.Device("no_float64")) for part in np.split(x, 3)]
    np.testing.assert_allclose(moments(parts).to("numpy").cov, np.cov(x.T), rtol=1e-5, atol=1e-6)
    scores = xmsa.scaler(parts).transform(parts[0])
    np.testing.assert_allclose(np.from_dlpack(scores), xmsa.zscore(x.astype(float))[:1000], atol=1e-5)


@pytest.mark.parametrize("n", [30, 2100])
def test_joint_moments_are_those_of_the_stacked_table(backend, n):
    z, weights = table(n, 18).astype(backend.precision), np.arange(n) % 3
    assert_matches(backend, joint_moments(backend.array(z[:, :17]), backend.array(z[:, 17])), z)
    result = joint_moments(backend.array(z[:, :15]), backend.array(z[:, 15:]), backend.array(weights))
    assert_matches(backend, result, z, fweights=weights)


def test_names_are_matched_when_adding_and_selecting():
    frame = pd.DataFrame(table(20, 3), columns=list("abc"))
    total = moments(frame[:8]) + moments(frame[8:][["c", "a", "b"]])
    assert total.columns == ("a", "b", "c")
    np.testing.assert_allclose(total.cov, frame.cov())
    for key in (["c", "a"], [2, 0], np.array([-1, 0])):
        assert total.select(key).columns == ("c", "a")
        np.testing.assert_allclose(total.select(key).cov, frame[["c", "a"]].cov())
    assert total.select(np.array([True, False, True])).columns == ("a", "c")
    with pytest.raises(ValueError, match="unknown column 'z'"):
        total.select(["z"])
    with pytest.raises(ValueError, match=r"only some have \['c'\]"):
        total + moments(frame[["a", "b"]])


def test_what_cannot_be_added():
    result = moments(table(5, 2))
    with pytest.raises(ValueError, match="of 2 and of 3 columns"):
        result + moments(table(5, 3))
    with pytest.raises(TypeError, match="same library"):
        result + result.to("torch")
    with pytest.raises(ValueError, match="no means"):
        result + Moments.from_matrix(np.eye(2), n=5)
    with pytest.raises(TypeError, match="unsupported operand"):
        result + 1
    with pytest.raises(TypeError, match="weights cannot be applied"):
        moments(result, weights=[1] * 5)
    assert moments(result) is result


def test_a_result_shares_no_memory_with_its_input_or_outputs():
    x = table(1, 3)
    result, expected = moments(x), x[0].copy()
    x[:] = 0
    result.mean[:] = 0
    np.testing.assert_array_equal(result.mean, expected)


@pytest.mark.parametrize("policy", ["never", "always"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_fitting_does_not_copy(policy, order):
    x = np.ones((400_000, 20), order=order)
    x[::3] = 2
    with kernel_policy(policy):
        moments(x[:2000])
        tracemalloc.start()
        joint_moments(x, x[:, 0])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="covariance matrix of 3000000 columns"):
        moments(np.zeros((2, 3_000_000), dtype="uint8"))


COV = np.array([[4.0, 3, -1], [3, 9, 0], [-1, 0, 1]])


@pytest.mark.parametrize(
    "matrix", [COV, np.tril(COV), np.where(np.tri(3) > 0, COV, np.nan), COV + np.triu(np.full((3, 3), 1e-15))]
)
def test_from_matrix(backend, matrix):
    result = Moments.from_matrix(backend.array(matrix), n=10)
    backend.assert_close(result.cov, COV, atol=1e-14)
    backend.assert_close(result.corr, COV / np.outer([2, 3, 1], [2, 3, 1]), atol=1e-14)
    assert (result.n, result.has_mean) == (10, False)
    with pytest.raises(ValueError, match="means are unknown"):
        _ = result.mean


def test_from_ragged_rows_and_frames():
    ragged = Moments.from_matrix([[4], [3, 9], [-1, 0, 1]])
    assert ragged.n is None
    np.testing.assert_array_equal(ragged.cov, COV)
    named = Moments.from_matrix(pd.DataFrame(COV, index=list("abc"), columns=list("abc")).iloc[::-1])
    assert named.columns == ("a", "b", "c")
    np.testing.assert_array_equal(named.cov, COV)
    assert "Mean" not in named.summary()


def test_from_a_matrix_near_the_largest_float():
    result = Moments.from_matrix(COV * 1e307, n=500)
    np.testing.assert_allclose(result.corr, COV / np.outer([2, 3, 1], [2, 3, 1]))
    np.testing.assert_allclose(result.std**2, np.diag(COV) * 1e307)


def test_an_indefinite_matrix_is_accepted():
    matrix = [[1, 0.9, 0.9], [0.9, 1, -0.2], [0.9, -0.2, 1]]
    np.testing.assert_array_equal(Moments.from_matrix(matrix).corr, matrix)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0.5], [0.4, 1]], "not symmetric.* row 0, column 1"),
        (np.ones((2, 3)), "square"),
        ([[1, 0], [0, -1]], "negative variance for column 1"),
        ([[0, 0], [0.5, 0]], "correlation beyond 1"),
        ([[1], [np.nan, 1]], "NaN"),
        ([[1], [0.5, 1, 3]], "different lengths"),
        ([], "empty"),
    ],
)
def test_bad_matrices(matrix, message):
    with pytest.raises(ValueError, match=message):
        Moments.from_matrix(matrix)


def test_summary_names_columns_and_constants():
    frame = pd.DataFrame({"height": [1.0, 2, 4], "flat": [5.0, 5, 5]})
    text = moments(frame, weights=[1, 2, 1]).summary()
    assert "Total weight: 4" in text
    assert "height  2.2500  1.2583" in text
    assert "Constant: 'flat'" in text


def test_gradients_in_rows_and_weights():
    x = torch.tensor(table(7, 3), requires_grad=True)
    weights = torch.tensor([1.0, 2, 0.5, 30, 1, 1, 2], dtype=torch.float64, requires_grad=True)

    def outputs(x, weights):
        result = moments(x[:3], weights=weights[:3]) + moments(x[3:], weights=weights[3:])
        return result.mean, result.std, result.cov, result.corr

    assert torch.autograd.gradcheck(outputs, (x, weights))
    assert torch.autograd.gradcheck(lambda weights: outputs(x.detach(), weights), (weights,))
    assert torch.autograd.gradgradcheck(lambda x: moments(x).corr, (x,))


def test_gradients_at_constant_columns():
    x = torch.tensor(np.c_[table(6, 2), np.full(6, 0.1), np.zeros(6)], requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: moments([x[:2], x[2:]]).cov, (x,))
    result = moments(x)
    (result.corr.sum() + result.std.sum()).backward()
    assert torch.isfinite(x.grad).all()


def test_a_sum_has_the_wider_precision_of_its_parts():
    x = table(40, 3)
    single, double = moments(x[:20].astype("float32")), moments(x[20:])
    assert (single + double).precision == (double + single).precision == "float64"


@pytest.mark.parametrize(
    ("weights", "weighted"), [([1, 1, 1], False), ([1, 0.5, 1], True), ([1, 0, 1], True), ([2, 2, 2], True)]
)
def test_any_weight_but_one_makes_moments_weighted(backend64, weights, weighted):
    assert moments(backend64.array(table(3, 2)), weights=weights).weighted is weighted


def test_the_root_of_collinear_columns_follows_sums_and_selections(backend64):
    x = table(60, 3)
    x[20:] += 7
    x = np.c_[x, x[:, 0] - 2 * x[:, 1]]
    total = moments(backend64.array(x[:20])) + moments(backend64.array(x[20:]))
    for columns in ([0, 1, 2, 3], [3, 0, 2]):
        root = backend64.host(total.select(columns).corr_root)
        np.testing.assert_allclose(root.T @ root, np.corrcoef(x[:, columns].T), atol=1e-12)


def test_a_summary_is_decomposed_once_for_all_its_sums(monkeypatch):
    calls, gram_root = [], results.gram_root
    monkeypatch.setattr(results, "gram_root", lambda *given: calls.append(1) or gram_root(*given))
    x = table(30, 3)
    part, rows = moments(x), np.array([[1e7, 1e7, 1e7]]) * [[1], [2], [3], [4], [5]]
    for other in (rows, -rows):
        root = (part + moments(other)).corr_root
        np.testing.assert_allclose(root.T @ root, np.corrcoef(np.r_[x, other].T), atol=1e-12)
    assert len(calls) == 1


def test_errors_name_their_place_in_fields():
    with pytest.raises(xmsa.InputError) as error:
        Moments.from_matrix([[1, 0.5], [0.2, 1]])
    assert (error.value.argument, error.value.row, error.value.column) == ("m", 0, 1)
    with pytest.raises(xmsa.InputError, match="too extreme") as error:
        moments([[1e10], [-1e10], [0]], weights=[1e300] * 3)
    assert error.value.argument == "weights"
