"""Conversion to floats keeps what matters, or is refused: huge integers, wider numbers, masks."""

import collections
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import xmsa
from xmsa._input.checks import as_matrix
from xmsa._runtime import thresholds

NOW = 1_700_000_000_000_000_000  # In nanoseconds, where floats are 256 apart.
YEAR = 365 * 86_400 * 10**9
CLOSE = [NOW, NOW + 100, NOW + 1000]
wide_floats = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is float64 here")


def refused(subject):
    return pytest.raises(ValueError, match=rf"{subject} has values near .* Subtract an offset")


def beside_counts(column, dtype=np.int64):
    return np.array([[i % 7, value] for i, value in enumerate(column)], dtype)


def frame_of(library, column, kind=None):
    module = pytest.importorskip(library)
    columns = {"size": [0.5 + i for i in range(len(column))], "time": column}
    if library == "pyarrow":
        return module.table(columns)
    if library == "polars":
        return module.DataFrame(columns, schema_overrides={"time": getattr(module, kind)} if kind else None)
    return module.DataFrame(columns).astype({"time": kind} if kind else {})


@pytest.mark.parametrize("n", [3, 64, 65, 16_385])
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_close_huge_integers_are_refused(backend64, n, dtype):
    with refused("Column 1 of x"):
        xmsa.zscore(backend64.array(beside_counts(range(NOW, NOW + n), dtype), dtype))


@pytest.mark.parametrize(
    "column",
    [
        [-value for value in CLOSE],
        [2**63 - 1, 2**63 - 2],
        [-(2**63), 1 - 2**63],
        [2**53, 2**53 + 1],
        [0, *CLOSE],
        [*CLOSE, NOW + YEAR],
        [NOW] * 700 + [NOW + 1] + [NOW] * 299,
    ],
)
def test_an_outlier_or_a_single_odd_row_does_not_hide_the_loss(column):
    with refused("Column 1 of x"):
        as_matrix(beside_counts(column), "x")


@pytest.mark.parametrize(
    "column",
    [
        NOW + np.random.default_rng(0).integers(YEAR, size=500),
        NOW + np.random.default_rng(0).integers(10**9, size=30),
        NOW + 256 * np.arange(100),
        [NOW + 1] * 100,
        [0, 5, NOW + 1],
        [2**53 - 1, 2**53],
        np.random.default_rng(0).integers(-(2**63), 2**63, size=200),
    ],
)
def test_rounding_that_is_lost_in_the_spread_is_accepted(backend64, column):
    x = beside_counts(column)
    np.testing.assert_array_equal(backend64.host(as_matrix(backend64.array(x, "int64"), "x")), x * 1.0)


def test_what_is_accepted_is_accurate():
    rng, verdicts = np.random.default_rng(1), set()
    for _ in range(300):
        offsets = rng.integers(int(10 ** rng.uniform(0.5, 12)), size=rng.choice([2, 5, 300]))
        x = rng.choice([-1, 1]) * int(2 ** rng.uniform(50, 62)) + offsets[:, None]
        try:
            floats = as_matrix(x, "x")[:, 0]
        except ValueError:
            verdicts.add("refused")
            assert np.ptp(offsets) < 2**30
        else:
            verdicts.add("accepted")
            assert np.abs(floats - floats[0] - (offsets - offsets[0])).max() <= 1.5e-6 * np.ptp(offsets)
    assert len(verdicts) == 2


@pytest.mark.parametrize(
    "given",
    [
        [[1, value] for value in CLOSE],
        [[0.5, value] for value in CLOSE],
        [(-1, 2**63 + k) for k in range(3)],
        [[1, 10**30 + k] for k in range(3)],
        [[np.float32(1), np.int64(value)] for value in CLOSE],
        np.array([[0.5, value] for value in CLOSE], object),
        np.ma.array(beside_counts(CLOSE)),
        [[1, Decimal(f"1.0000000000000000000{k}")] for k in range(3)],
        [[1, Fraction(1, 3) + Fraction(k, 10**20)] for k in range(3)],
        pytest.param(beside_counts(CLOSE, np.longdouble), marks=wide_floats),
    ],
)
def test_every_kind_of_wide_number_is_judged(given):
    with refused("Column 1 of x"):
        xmsa.pdist(given)


def test_ordinary_decimals_fractions_and_huge_floats_pass():
    rows = [[Decimal(k) / 10, Fraction(1, 3), Fraction(k, 7), 1e300 * k, 10**30 * k] for k in range(100)]
    assert as_matrix(rows, "x").tolist() == [list(map(float, row)) for row in rows]
    assert xmsa.pdist([[1.7e18], [1.7e18 + 256]]).tolist() == [256]


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (10**400, "large"),
        (Decimal("-1e400"), "large"),
        (Fraction(10**400, 3), "large"),
        (Decimal("1e-400"), "small"),
        (Fraction(1, 10**320), "small"),
        pytest.param(np.finfo(np.longdouble).max, "large", marks=wide_floats),
        pytest.param(np.finfo(np.longdouble).tiny, "small", marks=wide_floats),
    ],
    ids=range(7),
)
def test_values_beyond_the_range_are_refused(value, fault):
    with pytest.raises(ValueError, match=f"Column 1 of x has values too {fault} for float64. Rescale"):
        xmsa.zscore([[1, 0], [2, value]])


def test_one_tiny_value_is_zero_and_infinity_is_still_infinity():
    assert xmsa.pdist([[Decimal("1e-400")], [2]]).tolist() == [2]
    with pytest.raises(ValueError, match="infinity in row 1"):
        xmsa.pdist([[1], [Decimal("inf")]])


@pytest.mark.parametrize(
    ("library", "kind"),
    [
        *[("pandas", kind) for kind in (None, "Int64", "uint64", "int64[pyarrow]")],
        *[("polars", kind) for kind in (None, "Int128")],
        ("pyarrow", None),
    ],
)
def test_the_column_of_a_frame_is_named(library, kind):
    with refused("Column 'time' of x"):
        xmsa.pca(frame_of(library, CLOSE, kind))
    spread = [NOW + 1, NOW + YEAR + 1]
    assert as_matrix(frame_of(library, spread, kind), "x")[:, 1].tolist() == list(map(float, spread))


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_decimal_columns(library):
    with refused("Column 'time' of x"):
        xmsa.pca(frame_of(library, [Decimal(f"{10**17}.{k}") for k in range(3)]))
    assert as_matrix(frame_of(library, [Decimal("0.5"), Decimal("1.5")]), "x")[:, 1].tolist() == [0.5, 1.5]


def test_a_frame_read_in_pieces_is_judged_whole(monkeypatch):
    monkeypatch.setattr(thresholds, "LARGE_FRAME", 10)
    with refused("Column 'time' of x"):
        xmsa.moments(frame_of("polars", list(range(NOW, NOW + 100))))
    times = [NOW, NOW + 1, *range(NOW + 10**12, NOW + 10**14, 10**12)]
    assert xmsa.moments(frame_of("polars", times)).mean[1] == pytest.approx(sum(times) / len(times))


def test_a_response_is_judged_too():
    with refused("y"):
        xmsa.ols([1, 2, 4], CLOSE)


def test_dask_blocks_are_judged_together():
    da = pytest.importorskip("dask.array")
    with refused("Column 1 of x"):
        xmsa.moments(da.from_array(beside_counts(CLOSE), chunks=(1, 2)))
    x = beside_counts(NOW + 10**8 * np.arange(40) + 1)
    assert xmsa.moments(da.from_array(x, chunks=(2, 2))).cov[1, 1] == pytest.approx(1e16 * 40 * 41 / 12)


MASKED = np.ma.masked_equal([[1, 2], [3, -99], [4, 1]], -99)


@pytest.mark.parametrize(
    "given",
    [
        list(MASKED),
        collections.deque(MASKED * 1.0),
        [[1, 2], MASKED[1]],
        [list(row) for row in MASKED],
        [[1, 2], [3, np.ma.array(5, mask=True)]],
        np.array([[1, 2], [3, np.ma.masked]], object),
        MASKED.astype(object),
        type("Variable", (), {"__array__": lambda self, dtype=None, copy=None: MASKED})(),
    ],
)
def test_masks_are_not_lost(given):
    with pytest.raises(ValueError, match="x has masked"):
        xmsa.pdist(given)


def test_rows_with_nothing_masked_pass():
    assert xmsa.pdist(list(np.ma.array([[0, 0], [3, 4]], mask=False))).tolist() == [5]
    assert xmsa.pdist(memoryview(np.array([[0, 0], [3, 4]]))).tolist() == [5]


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_a_masked_tensor_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match="x is a masked tensor"):
        xmsa.pdist(torch.masked.masked_tensor(torch.ones(2, 2), torch.eye(2).bool()))


@pytest.mark.parametrize(
    "cell",
    [1 + 2j, np.complex64(1 + 2j), np.array(1 + 2j), np.timedelta64(5, "ns"), np.datetime64(5, "ns")],
    ids=repr,
)
def test_objects_must_be_real_numbers(cell):
    x = np.ones((2, 2), object)
    x[1, 0] = cell
    with pytest.raises(TypeError, match=r"real numbers, but has a \w+ at \[1, 0\]"):
        xmsa.pdist(x)


def test_batches_are_judged_together():
    with refused("Column 1 of x"):
        xmsa.moments(beside_counts([value]) for value in CLOSE)
    with refused("Column 0 of x"):
        xmsa.moments(np.array([[value]]) for value in range(NOW, NOW + 1100))
    times = NOW + 10**4 * np.arange(30_000)[:, None]
    assert xmsa.moments(np.split(times, 30)).cov[0, 0] == pytest.approx(1e8 * 30_000 * 30_001 / 12)


def test_the_tables_of_cdist_are_judged_together():
    with refused("Column 0 of x and y"):
        xmsa.cdist([[NOW]], [[NOW + 100]])
    assert xmsa.cdist([[NOW], [NOW + 1]], [[NOW + YEAR], [NOW + 2 * YEAR]])[1, 0] == pytest.approx(YEAR)


def test_new_rows_may_lie_close_together():
    pytest.importorskip("sklearn")
    x, y, new = np.array([[NOW], [NOW + YEAR], [NOW + 2 * YEAR]]), [1, 2, 3], np.array(CLOSE)[:, None]
    for fit in (xmsa.ols(x, y), xmsa.estimators.LinearRegression().fit(x, y)):
        for rows in (new, new.tolist()):
            np.testing.assert_allclose(fit.predict(rows), 1)


def test_masked_labels_and_targets():
    torch, x = pytest.importorskip("torch"), np.arange(3.0)[:, None]
    pytest.importorskip("sklearn")
    with pytest.raises(ValueError, match="labels has masked"):
        xmsa.silhouette(x, np.ma.array([0, 0, 1], mask=[0, 0, 1]))
    with pytest.raises(ValueError, match="y or sample_weight has masked"):
        xmsa.estimators.LinearRegression().fit(torch.tensor(x), MASKED[:, 1])
