"""Z-scores, min-max and the efficacy coefficient, on every back end."""

import numpy as np
import pytest
import torch

from tests.optional import optional
from xmsa import Moments, efficacy, minmax, moments, scaler, zscore
from xmsa._moments.extremes import column_extremes
from xmsa._moments.tables import column_moments
from xmsa._scaling.kinds import orient

pd = optional("pandas")
pl = optional("polars")

METHODS = {"zscore": zscore, "minmax": minmax, "efficacy": efficacy}


def table(n, p):
    rng = np.random.default_rng([n, p])
    return rng.normal(size=(n, p)) * rng.uniform(0.5, 9, p) + rng.normal(size=p) * 20


def textbook(method, x):
    x = np.asarray(x, dtype=float)
    x = x - x[-1]
    if method == "zscore":
        return (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    share = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    return share if method == "minmax" else 60 + 40 * share


def assert_scaled(backend, actual, expected):
    backend.assert_close(actual, expected, rtol=backend.pick(1e-12, 2e-6), atol=backend.pick(1e-12, 2e-6))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(2, 1), (9, 4), (5, 3000), (66_001, 8)])
def test_scalings_follow_their_definitions(backend, method, shape):
    x = table(*shape).astype(backend.precision)
    given = backend.array(x)
    scaled = METHODS[method](given)
    assert_scaled(backend, scaled, textbook(method, x))
    fit = scaler(given, method)
    np.testing.assert_array_equal(backend.host(fit.transform(given)), backend.host(scaled))
    backend.assert_close(fit.inverse_transform(scaled), x, atol=backend.pick(1e-12, 3e-5))
    np.testing.assert_array_equal(backend.host(given), x)


@pytest.mark.parametrize("n", [6, 6000])
@pytest.mark.parametrize(("method", "level"), [("zscore", 0), ("minmax", 0), ("efficacy", 60)])
def test_constant_columns(backend, n, method, level):
    large = np.dtype(backend.precision).type(1e20)
    x = np.c_[
        np.full(n, 0.1), np.arange(n), np.zeros(n), np.resize([large, np.nextafter(large, 2 * large)], n)
    ]
    assert np.all(backend.host(METHODS[method](backend.array(x)))[:, [0, 2, 3]] == level)
    fit = scaler(backend.array(x), method)
    assert backend.host(fit.constant).tolist() == [True, False, True, True]
    assert "Constant: 0, 2, 3" in fit.summary()
    new = [[2.1, 1, -1, 2e20]]
    backend.assert_close(fit.inverse_transform(fit.transform(backend.array(new))), new, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("repeats", [1, 2000])
def test_units_do_not_matter(backend, method, repeats):
    x = np.tile([[1.0, -1], [2, 0], [5, 1]], (repeats, 1))
    for unit in backend.pick([1e-17, 1e-200, 1e200, 2.0**-1070, 3e307], [1e-7, 1e-30, 1e30, 2.0**-140, 6e37]):
        if method == "zscore" and unit < 1e-310:
            continue  # Their mean falls between two subnormal numbers.
        if backend.name.startswith("cupy") and unit == 2.0**-140:
            continue  # CuPy's kernels read a subnormal float32 as zero.
        assert_scaled(backend, METHODS[method](backend.array(x * unit)), textbook(method, x))


@pytest.mark.parametrize("method", METHODS)
def test_a_range_beyond_the_largest_float(backend, method):
    x = np.array([[-1.0], [1], [1], [0.5]])
    given = backend.array(x * float(np.finfo(backend.precision).max) * 0.99)
    fit = scaler(given, method)
    assert_scaled(backend, fit.transform(given), textbook(method, x))
    backend.assert_close(fit.inverse_transform(fit.transform(given)), backend.host(given))


def test_long_columns_of_repeated_values(backend):
    x = np.tile(np.float32([[100.1, 1], [100.3, 2]]), (100_000, 1))
    assert_scaled(backend, zscore(backend.array(x), correction=0), np.tile([[-1, -1], [1, 1]], (100_000, 1)))


def test_a_mean_that_the_dtype_cannot_hold(backend):
    x = backend.pick(1e14, 1e6) + np.array([[0.0], [1], [1], [0], [3], [0], [0]])
    assert_scaled(backend, zscore(backend.array(x)), textbook("zscore", x))


def test_an_outlying_first_row(backend):
    x = table(20_000, 2).astype(backend.precision)
    x[0] = 1e7
    assert_scaled(backend, zscore(backend.array(x)), textbook("zscore", x))


@pytest.mark.parametrize("ends", [(0, 1), (-1, 1), (0.1, 0.7), (-0.3, 0.1), (0.7, 2.9)])
def test_minmax_stays_inside_its_range(backend, ends):
    scaled = backend.host(minmax(backend.array(table(30, 50)), feature_range=ends))
    low, high = np.array(ends, dtype=backend.precision)
    assert np.all(scaled.min(axis=0) == low)
    assert np.all(scaled.max(axis=0) <= high)
    np.testing.assert_allclose(scaled.max(axis=0), high, rtol=0 if high == 1 else backend.pick(1e-15, 1e-6))


@pytest.mark.parametrize("method", METHODS)
def test_integers_and_half_precision(backend64, method):
    x = np.array([[10, 200], [13, 196], [255, 0]])
    assert_scaled(backend64, METHODS[method](backend64.array(x, "uint8")), textbook(method, x))
    for half in (x.astype("float16"), torch.tensor(x, dtype=torch.bfloat16)):
        scaled = np.asarray(METHODS[method](half))
        assert scaled.dtype == np.float32
        np.testing.assert_allclose(scaled, textbook(method, x), rtol=1e-6)


def test_new_rows_keep_their_own_precision(backend64):
    fit = scaler(backend64.array([[1e6 + 0.1], [1e6 + 0.3]]), "minmax")
    scaled = backend64.host(fit.transform(backend64.array([[1e6 + 0.25]], "float32")))
    assert scaled.dtype == np.float32
    np.testing.assert_allclose(scaled, [[0.75]], rtol=1e-6)


INDICATORS = np.array([[1.0, 1, 5, 1], [2, 2, 7, 4], [5, 5, 8, 9], [3, 3, 6, 3]])
KINDS = ["max", "min", 7, (3, 5)]


@pytest.mark.parametrize("repeats", [1, 40_000])
def test_the_four_kinds(backend, repeats):
    expected = [[60, 100, 60, 80], [70, 90, 100, 100], [100, 60, 80, 60], [80, 80, 80, 100]]
    scores = efficacy(backend.array(np.tile(INDICATORS, (repeats, 1))), kinds=KINDS)
    assert_scaled(backend, scores, np.tile(expected, (repeats, 1)))


def test_bounds_are_in_original_units_and_nothing_is_clipped(backend):
    scores = efficacy(
        backend.array(INDICATORS), kinds=KINDS, satisfactory=[3, 2, None, None], unacceptable=[2, None, 8, 7]
    )
    expected = [[20, 340 / 3, 20, 60], [60, 100, 100, 100], [180, 60, 60, 20], [100, 260 / 3, 60, 100]]
    assert_scaled(backend, scores, expected)


def test_two_bounds_set_the_direction_when_no_kind_does(backend):
    assert_scaled(backend, efficacy(backend.array([[2], [2]]), satisfactory=0, unacceptable=8), [[90], [90]])


def test_columns_that_are_all_at_their_best_or_all_equally_far(backend):
    scores = efficacy(backend.array([[4, 0.1, 3], [5, 0.1, 3]]), kinds=[(0, np.inf), 0.1, 7])
    assert_scaled(backend, scores, [[100, 100, 60], [100, 100, 60]])


def test_orient_makes_larger_better(backend):
    x = backend.array(INDICATORS)
    backend.assert_close(orient(x, KINDS), [[1, -1, -2, -2], [2, -2, 0, 0], [5, -5, -1, -4], [3, -3, -1, 0]])
    backend.assert_close(orient(x, {"b": "min"}, ("a", "b", "c", "d")), INDICATORS * [1, -1, 1, 1])
    backend.assert_close(orient(x, "min"), -INDICATORS)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_are_matched_by_name(library):
    frame = library.DataFrame({"gain": [1.0, 2, 5], "cost": [1, 2, 5]})
    fit = scaler(frame, "efficacy", kinds={"cost": "min"}, unacceptable={"gain": 0})
    assert fit.columns == ("gain", "cost")
    np.testing.assert_allclose(fit.transform(frame[["cost", "gain"]]), [[68, 100], [76, 90], [100, 60]])
    with pytest.raises(ValueError, match=r"lacks the fitted column\(s\) \['cost'\]"):
        fit.transform(frame[["gain"]])
    with pytest.raises(ValueError, match=r"NaN .* row 1, column 'cost'"):
        zscore(library.DataFrame({"gain": [1.0, 2], "cost": [1.0, None]}))


@pytest.mark.parametrize("method", METHODS)
def test_batches_and_summaries_give_the_same_scaler(backend, method):
    x = table(50, 3).astype(backend.precision)
    parts = [backend.array(part) for part in np.split(x, [1, 1, 20])]
    summarise = column_moments if method == "zscore" else column_extremes
    sources = [iter(parts), summarise(parts[0]) + summarise(parts[1:])] + [moments(parts)] * (
        method == "zscore"
    )
    for source in sources:
        assert_scaled(backend, scaler(source, method).transform(backend.array(x)), textbook(method, x))


def test_weighted_scaler_equals_repeated_rows(backend):
    x, counts = table(5, 2).astype(backend.precision), [2, 0, 1, 3, 1]
    repeated = np.repeat(x, counts, axis=0)
    fit = scaler(backend.array(x), weights=counts)
    assert_scaled(backend, fit.transform(backend.array(repeated)), textbook("zscore", repeated))


@pytest.mark.parametrize("n", [4, 70_000])
@pytest.mark.parametrize("method", METHODS)
def test_invalid_values_are_located(backend64, n, method):
    x = np.ones((n, 8))
    fit = scaler(backend64.array(x), method)
    for value in (np.nan, np.inf):
        x[n - 2, 5] = value
        for call in (METHODS[method], fit.transform, fit.inverse_transform):
            with pytest.raises(ValueError, match=f"row {n - 2}, column 5"):
                call(backend64.array(x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: zscore(x[:1]), ValueError, "1 row"),
        (lambda x: zscore(x, correction=4), ValueError, "4 row"),
        (lambda x: zscore(x, correction=-1), ValueError, "correction must be"),
        (lambda x: zscore(x[0]), ValueError, "must be 2-D"),
        (lambda x: zscore(iter([x])), TypeError, "fit scaler"),
        (lambda x: minmax(x, feature_range=(1, 1)), ValueError, "feature_range must be"),
        (lambda x: minmax(x, feature_range=5), ValueError, "feature_range must be"),
        (lambda x: scaler(x, "robust"), ValueError, "Unknown method 'robust'"),
        (lambda x: scaler(x, "minmax", correction=0), TypeError, "no parameter 'correction'"),
        (lambda x: scaler(moments(x), "minmax"), TypeError, "which Moments lack"),
        (lambda x: scaler(Moments.from_matrix([[1]])), ValueError, "means are unknown"),
        (lambda x: scaler(x).transform(x[:, :2]), ValueError, "2 column"),
        (lambda x: scaler(x).transform(iter([x])), TypeError, "one at a time"),
        (lambda x: scaler(x).transform(torch.tensor(x)), TypeError, "same library"),
        (lambda x: efficacy(x, kinds=["max"]), ValueError, "1 entries for 4"),
        (lambda x: efficacy(x, kinds="best"), ValueError, "unknown kind 'best'"),
        (lambda x: efficacy(x, kinds={0: (5, 3)}), ValueError, "low <= high"),
        (lambda x: efficacy(x, kinds={0: np.nan}), ValueError, "finite value"),
        (lambda x: efficacy(x, kinds={"a": "min"}), ValueError, "unknown column 'a'"),
        (lambda x: efficacy(x, satisfactory=np.nan), ValueError, "finite number"),
        (lambda x: efficacy(x, satisfactory=2, unacceptable=2), ValueError, "column 0, .* no better"),
        (lambda x: efficacy(x, satisfactory={1: 0}), ValueError, "column 1, .* no better"),
        (lambda x: efficacy(x, kinds="min", satisfactory=9, unacceptable=1), ValueError, "no better"),
        (lambda x: scaler(x, "efficacy", kinds=KINDS).inverse_transform(x), ValueError, "Column 2 .* undone"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(INDICATORS)


def test_a_result_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="fewer rows at a time"):
        scaler([[0], [1]]).transform(np.broadcast_to(1.0, (10**13, 1)))


def test_summary_shows_the_best_values():
    text = scaler(INDICATORS, "efficacy", kinds=KINDS).summary()
    assert "60 + 40 (x - center) / scale" in text
    assert "3 to 5" in text


@pytest.mark.parametrize(
    "function",
    [
        zscore,
        lambda x: minmax(x, feature_range=(-1, 2)),
        lambda x: efficacy(x, kinds=["min", 0, (-1, 1)]),
        lambda x: efficacy(torch.tensor(table(5, 3)), satisfactory=x[0] + 100),
        lambda x: scaler(x).inverse_transform(torch.tensor(table(5, 3))),
        lambda x: scaler(torch.tensor(table(5, 3))).transform(x),
    ],
)
def test_gradients(function):
    assert torch.autograd.gradcheck(function, torch.tensor(table(6, 3), requires_grad=True))


@pytest.mark.parametrize("method", METHODS)
def test_gradients_are_finite_at_constant_columns(method):
    x = torch.tensor(np.c_[np.full(6, 0.1), np.zeros(6), table(6, 1)], requires_grad=True)
    (METHODS[method](x) * torch.arange(6.0)[:, None]).sum().backward()
    assert torch.isfinite(x.grad).all()
    assert x.grad[:, 2].any()


@pytest.mark.parametrize(("method", "level"), [("zscore", 0), ("minmax", 0), ("efficacy", 60)])
def test_a_dead_column_scales_to_exactly_its_level(backend, method, level):
    x = np.random.default_rng(0).normal(size=(50, 12))
    x[:, 4] *= 1e-20
    assert set(backend.host(METHODS[method](backend.array(x)))[:, 4].tolist()) == {level}


def test_the_inverse_restores_what_rounding_took_from_the_mean(backend):
    x = 2.0 ** backend.pick(52, 23) + np.array([[0.0], [0], [1], [1], [40], [57]])  # The mean is a half.
    fit = scaler(backend.array(x))
    np.testing.assert_array_equal(backend.host(fit.inverse_transform(fit.transform(backend.array(x)))), x)


def test_extremes_are_added_by_name():
    total = column_extremes(pd.DataFrame({"a": [1, 2], "b": [10, 20]}))
    total += column_extremes(pd.DataFrame({"b": [30], "a": [0]}))
    assert (total.low.tolist(), total.high.tolist()) == ([0, 10], [2, 30])


def test_errors_carry_the_name_of_the_column():
    with pytest.raises(ValueError, match="column 'b'") as error:
        efficacy(pd.DataFrame({"a": [1, 2], "b": [10, 20]}), kinds={"b": "best"})
    assert (error.value.argument, error.value.column) == ("kinds", "b")
