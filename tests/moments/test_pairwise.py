"""Pairwise moments, beside R's and beside long doubles."""

import json
from pathlib import Path

import numpy as np
import pytest

import xmsa
from xmsa._moments.smoothing import smoothed

R = {
    name: np.array(values, dtype=float)
    for name, values in json.loads(Path(__file__).with_name("answers.json").read_text()).items()
}


def pairwise(x, **options):
    return xmsa.moments(x, missing="pairwise", **options)


def exact_corr(x, weights):
    def corr(a, b):
        shared = ~np.isnan(a + b)
        w = weights[shared].astype(np.longdouble)
        a, b = (v[shared].astype(np.longdouble) - v[shared][np.argmax(w)] for v in (a, b))
        a, b = (v - w @ v / w.sum() for v in (a, b))
        return float(w @ (a * b) / np.sqrt(w @ (a * a) * (w @ (b * b))))

    return np.array([[corr(a, b) for a in x.T] for b in x.T])


def test_agrees_with_r_whole_in_batches_and_in_sums(backend):
    x = backend.array(R["x"])
    rows = (x[i : i + 1, :] for i in range(0, 8))
    for found in (pairwise(x), pairwise([*rows, x[8:, :]]), pairwise(x[:22, :]) + pairwise(x[22:, :])):
        for name in ("mean", "cov", "corr"):
            backend.assert_close(getattr(found, name), R[name], rtol=backend.pick(1e-11, 1e-4))
        backend.assert_close(found.std, np.diag(R["cov"]) ** 0.5)
        assert backend.host(found.counts).tolist() == R["counts"].tolist()
        assert (found.n, found.n_dropped) == (40, 0)
    chosen = np.ix_([3, 0], [3, 0])
    backend.assert_close(found.select([3, 0]).corr, R["corr"][chosen])
    assert found.effective_n == int(1 / np.mean(1 / R["counts"][np.triu_indices(5, 1)]))
    backend.assert_close(
        xmsa.moments(x, missing="drop").cov, R["complete_cov"], rtol=backend.pick(1e-11, 1e-4)
    )


def test_weights_repeat_rows(backend):
    found = pairwise(backend.array(R["x"]), weights=R["repeats"].tolist())
    backend.assert_close(found.cov, R["repeated_cov"], rtol=backend.pick(1e-11, 1e-4))
    backend.assert_close(found.corr, R["repeated_corr"], rtol=backend.pick(1e-11, 1e-4))


def test_dask_blocks_and_named_parts():
    da, pd = map(pytest.importorskip, ("dask.array", "pandas"))
    np.testing.assert_allclose(pairwise(da.from_array(R["x"], chunks=(7, 5))).corr, R["corr"], rtol=1e-11)
    frame = pd.DataFrame(R["x"], columns=list("abcde"))
    total = xmsa.moments(frame.dropna()) + pairwise(frame[frame.isna().any(axis=1)].iloc[:, ::-1])
    np.testing.assert_allclose(total.cov, R["cov"], rtol=1e-11)


@pytest.mark.parametrize("parts", [1, 6])
@pytest.mark.parametrize("case", ["means", "groups", "outlier", "huge", "tiny", "weights"])
def test_hard_tables(backend, case, parts):
    if backend.precision == "float32" and case in ("means", "groups", "huge", "tiny"):
        return
    random = np.random.default_rng(1)
    x, weights = random.normal(size=(120, 4)).cumsum(axis=1), np.ones(120)
    x[random.random(x.shape) < 0.1] = np.nan
    if case == "means":
        x += [1e12, -1e9, 0, 1e6]
    elif case == "groups":  # Column 1 is there only where column 0 is far from its median.
        x[:40, 0] += 1e10
        x[40:, 1] = np.nan
    elif case == "outlier":
        x[7, :2] = 1e15, np.nan
    elif case == "weights":
        weights = 10 ** random.uniform(0, 12, 120)
    else:
        x[:, 1:3] *= 1e200 if case == "huge" else 1e-200
    x = x.astype(backend.precision).astype(float)
    found = pairwise([backend.array(part) for part in np.split(x, parts)], weights=weights.tolist())
    backend.assert_close(found.corr, exact_corr(x, weights), rtol=0, atol=backend.pick(1e-12, 1e-6))


def test_a_column_that_is_constant_in_shared_rows_has_no_correlation():
    x = np.array([[0.1, 1, 0.3], [0.1, 2, 0.1 + 0.2], [0.1, 4, np.nan], [5, np.nan, 0.3], [7, np.nan, 0.3]])
    for found in (pairwise(x), pairwise(np.split(x, 5))):
        assert found.corr.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_complete_rows_give_the_usual_moments():
    x = np.random.default_rng(0).normal(size=(30, 3))
    assert np.array_equal(pairwise(x).cov, xmsa.moments(x).cov)
    assert pairwise(x).counts.tolist() == [[30] * 3] * 3


def test_errors_name_the_columns():
    x = np.array([[1, np.nan, 1], [2, np.nan, 3], [np.nan, 1, 2], [np.nan, 3, 5]])
    with pytest.raises(xmsa.InputError, match=r"Columns 0 and 1 of x have 0 row\(s\) in common"):
        pairwise(x)
    with pytest.raises(xmsa.InputError, match="Column 1 of x has no values"):
        pairwise(x[:2])
    with pytest.raises(xmsa.InputError, match=r"Column 1 of x has 1 value"):
        pairwise(x[:3])
    x[3, 2] = np.inf
    with pytest.raises(xmsa.InputError, match="infinity in row 3, column 2"):
        pairwise([x[:2], x[2:]])


def test_gradients_pass_the_gaps_by():
    torch = pytest.importorskip("torch")
    values = R["x"][:14, :3].copy()
    values[:5, 0] += 300
    values[5:, 1] = np.nan
    values[:5, 1:] = [[1, 2], [3, 1], [2, 7], [5, 3], [4, 4]]
    gaps = torch.tensor(np.where(np.isnan(values), np.nan, 0))
    x = torch.tensor(np.nan_to_num(values), requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: pairwise([(x + gaps)[:9], (x + gaps)[9:]]).corr, x, fast_mode=True
    )


def test_smoothing_is_that_of_psych(backend):
    change = np.abs(R["smoothed"] - R["rounded"]).max()
    with pytest.warns(xmsa.StatisticalWarning, match=f"changed none by more than {change:.2g}"):
        found = smoothed(
            xmsa.Moments.from_matrix(backend.array(R["rounded"]), mean=0, std=[1, 2, 3, 4, 5, 6])
        )
    backend.assert_close(found.corr, R["smoothed"], rtol=0, atol=backend.pick(1e-11, 1e-6))
    backend.assert_close(found.std, [1, 2, 3, 4, 5, 6])


def test_smoothing_leaves_a_valid_matrix_and_refuses_a_bad_one():
    singular = xmsa.Moments.from_matrix(np.corrcoef(np.random.default_rng(0).normal(size=(30, 4))))
    rising, gaps = np.arange(3.0), np.full(3, np.nan)
    contradictory = np.c_[
        np.r_[rising, rising, gaps], np.r_[rising, gaps, rising], np.r_[gaps, rising, -rising]
    ]
    with pytest.raises(xmsa.InputError, match="far from positive semi-definite"):
        smoothed(pairwise(contradictory))
    assert smoothed(singular) is singular
    np.testing.assert_allclose(smoothed(pairwise(R["x"])).corr, R["corr"], rtol=1e-11)
    np.testing.assert_allclose(smoothed(pairwise(R["x"]), correlations=False).cov, R["cov"], rtol=1e-11)
    with pytest.raises(xmsa.InputError, match="far from positive semi-definite"):
        smoothed(xmsa.Moments.from_matrix([[1], [0.9, 1], [-0.9, 0.9, 1]]))
