"""Which method runs, how far a small fit travels, and how summaries merge."""

import sys
from pathlib import Path

import numpy as np
import pytest

import xmsa
from xmsa._regression.data import summarise
from xmsa._runtime import thresholds

PACKAGE = Path(xmsa.__file__).parent


def sample(n, p, collinearity=1.0):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, 1)) + collinearity * rng.normal(size=(n, p))
    return x, x.sum(axis=1) + rng.normal(size=n)


def test_a_small_fit_takes_a_short_way(monkeypatch):
    for library in ("cupy", "torch"):  # With these, a call also minds the device and the transforms.
        monkeypatch.delitem(sys.modules, library, raising=False)
    files, depths = set(), []

    def record(frame, event, _):
        if event != "call" or not Path(frame.f_code.co_filename).is_relative_to(PACKAGE):
            return
        files.add(Path(frame.f_code.co_filename).relative_to(PACKAGE).as_posix())
        if frame.f_code.co_name == "matmul" and (200, 6) in map(np.shape, frame.f_locals.values()):
            stack = []
            while frame is not None:
                stack.append(Path(frame.f_code.co_filename))
                frame = frame.f_back
            depths.append(sum(path.is_relative_to(PACKAGE) for path in stack))

    x, y = sample(200, 5)
    before = sys.getprofile()
    sys.setprofile(record)
    try:
        xmsa.ols(x, y)
    finally:
        sys.setprofile(before)
    assert len(files) <= 15, sorted(files)
    assert 0 < max(depths) <= 12


@pytest.mark.filterwarnings("ignore:x has 6 row")
@pytest.mark.parametrize(
    ("shape", "solver", "ran"),
    [
        ((80, 3), "auto", "cholesky"),
        ((80, 3), "normal", "cholesky"),
        ((80, 3), "qr", "qr"),
        ((80, 3), "svd", "svd"),
        ((80, 3, 1e-4), "auto", "qr"),
        ((400, 3, 1e-4), "auto", "svqb"),
        ((6, 9), "auto", "dual-cholesky"),
        ((6, 9), "qr", "dual-qr"),
    ],
)
def test_the_result_says_what_ran(backend64, monkeypatch, shape, solver, ran):
    monkeypatch.setattr(thresholds, "SVQB_ENTRIES", 1000)
    x, y = sample(*shape)
    fit = xmsa.ols(backend64.array(x), backend64.array(y), solver=solver)
    assert fit.solver == ran
    backend64.assert_close(
        fit.coef, np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(), rcond=1e-10)[0], rtol=1e-8
    )


def test_every_method_says_what_ran(tmp_path):
    x, y = sample(80, 3)
    singular = xmsa.Moments.from_matrix(np.cov(np.c_[x, x[:, 0], y].T), n=80)
    fits = {
        "cholesky": [
            xmsa.lstsq(x, y),
            xmsa.ridge(x, y),
            xmsa.pcr(x, y, 2),
            xmsa.ols(xmsa.moments(np.c_[x, y])),
        ],
        "qr": [xmsa.ols([(x[:9], y[:9]), (x[9:], y[9:])]), xmsa.pcr(x, y)],
        "eigh": [xmsa.pcr(singular, n_components=2)],
    }
    for ran, results in fits.items():
        for fit in results:
            xmsa.save(fit, tmp_path / "fit")
            assert fit.solver == xmsa.load(tmp_path / "fit").solver == ran


def test_batches_of_mixed_precision_give_the_dtype_of_their_moments(backend64):
    x, y = sample(40, 2)
    x = np.c_[x, x[:, 0] / 3, np.full(40, 0.1)]
    parts = [backend64.array(x[:20], "float32"), backend64.array(x[20:])]
    assert xmsa.moments(parts).mean.dtype == backend64.dtype
    # The dependence and the constant hold only to the rounding of the coarser batch.
    with pytest.warns(xmsa.StatisticalWarning, match=r"column\(s\) 2, 3 of"):
        fit = xmsa.ols(parts, backend64.array(y))
    slopes = np.linalg.lstsq(x[:, :2] - x[:, :2].mean(axis=0), y)[0]
    backend64.assert_close(fit.coef, [*slopes, 0, 0], rtol=1e-6)
    for other in (xmsa.ridge(parts, backend64.array(y)), xmsa.pcr(parts[::-1], backend64.array(y), 2)):
        assert other.coef.dtype == backend64.dtype


def test_a_response_keeps_its_digits_beside_float32_rows():
    x = np.arange(8, dtype=np.float32)[:, None]
    fit = xmsa.ols([(x[i : i + 1], np.array([1e9 + 2 * i + i % 2])) for i in range(8)])
    np.testing.assert_allclose(
        fit.coef, np.polyfit(np.arange(8), 2 * np.arange(8) + np.arange(8) % 2, 1)[:1], 1e-6
    )


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_merged_summaries_hold_the_moments_of_all_rows(unit):
    x, y = sample(30, 3)
    weights = 1.0 + np.arange(30) % 4
    parts = [
        summarise(unit * x[rows], y[rows], weights[rows]) for rows in (slice(1), slice(1, 2), slice(2, None))
    ]
    merged = parts[0] + parts[1] + parts[2]
    covariance = np.cov(np.c_[x, y].T, fweights=weights.astype(int))
    np.testing.assert_allclose(merged.variables.x.mean / unit, np.average(x, 0, weights))
    np.testing.assert_allclose(merged.variables.x.std / unit, np.sqrt(np.diag(covariance))[:3])
    root = merged.x / unit
    np.testing.assert_allclose(root.T @ np.c_[root, merged.y] / (weights.sum() - 1), covariance[:3])


def test_summaries_match_responses_by_name():
    pd = pytest.importorskip("pandas")
    x, y = sample(200, 2)
    responses = pd.DataFrame({"a": y, "b": 100 * np.cos(y)})
    merged = summarise(x[:100], responses[:100]) + summarise(x[100:], responses[100:][["b", "a"]])
    np.testing.assert_allclose(xmsa.ols(merged).rss, np.linalg.lstsq(np.c_[np.ones(200), x], responses)[1])


def test_errors_and_warnings_carry_their_fields():
    x, y = sample(30, 2)
    with pytest.warns(xmsa.StatisticalWarning) as caught:
        xmsa.ols(x[:, [0, 1, 0]], y)
    assert (caught[0].message.argument, caught[0].message.message.values["columns"]) == ("x", (2,))
    x = np.c_[x, np.arange(30) == 7]
    with pytest.raises(xmsa.InputError) as error:
        xmsa.ols(x, y).robust(x, y)
    assert (error.value.argument, error.value.row) == ("x", 7)
