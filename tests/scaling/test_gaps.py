"""Scaling tables with missing values."""

import numpy as np
import pytest

import xmsa
from tests.moments.test_pairwise import R
from tests.optional import optional

pd, pl, pa = map(optional, ("pandas", "polars", "pyarrow"))
X = R["x"]
COMPLETE = ~np.isnan(X).any(axis=1)


def by_range(x):
    return (x - np.nanmin(x, axis=0)) / (np.nanmax(x, axis=0) - np.nanmin(x, axis=0))


def test_pairwise_keeps_the_gaps(backend):
    x, close = backend.array(X), {"rtol": 0, "atol": backend.pick(1e-11, 2e-4)}
    backend.assert_close(xmsa.zscore(x, missing="pairwise"), R["z"], **close)
    backend.assert_close(xmsa.minmax(x, missing="pairwise"), by_range(X), **close)
    backend.assert_close(xmsa.efficacy(x, kinds="min", missing="pairwise"), 100 - 40 * by_range(X), **close)
    fit = xmsa.scaler(backend.array(X[COMPLETE]))
    assert np.isnan(backend.host(fit.transform(x, missing="pairwise"))).tolist() == np.isnan(X).tolist()
    fit = xmsa.scaler([x[:1, :], x[1:, :]], missing="pairwise")
    backend.assert_close(fit.transform(x), R["z"], **close)
    backend.assert_close(fit.inverse_transform(fit.transform(x)), X, **close)


@pytest.mark.parametrize("method", ["zscore", "minmax", "efficacy"])
def test_dropped_rows_keep_their_places(backend, method):
    scale, x = getattr(xmsa, method), backend.array(X)
    expected = np.full(X.shape, np.nan)
    expected[COMPLETE] = scale(X[COMPLETE])
    backend.assert_close(scale(x, missing="drop"), expected, rtol=0, atol=backend.pick(1e-11, 2e-4))
    fit = xmsa.scaler([x[:9, :], x[9:, :]], method, missing="drop")
    assert backend.host(fit.dropped).tolist() == np.flatnonzero(~COMPLETE).tolist()
    assert f"dropped: {np.sum(~COMPLETE)}" in fit.summary()


@pytest.mark.parametrize("method", ["zscore", "minmax", "efficacy"])
def test_errors(method):
    scale = getattr(xmsa, method)
    with pytest.raises(xmsa.InputError, match="missing='drop'"):
        scale(X)
    for missing in ("drop", "pairwise"):
        with pytest.raises(xmsa.InputError, match="Column 'b' of x has no values"):
            scale(pd.DataFrame({"a": [1, 2, 4], "b": np.nan}), missing=missing)
        with pytest.raises(xmsa.InputError, match="infinity in row 2, column 0"):
            scale([[1, None], [2, 1], [np.inf, 3]], missing=missing)


def test_nulls_of_every_library_are_missing():
    columns = {"a": [1, None, 3, 5], "b": [True, False, None, True], "c": [None, 0.5, 2.5, 1.0]}
    expected = xmsa.zscore(np.array(list(columns.values()), dtype=float).T, missing="pairwise")
    nullable = pd.DataFrame({name: pd.array(values) for name, values in columns.items()})
    backed = pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
    tables = (nullable, nullable.astype("Float64"), nullable.to_numpy(), backed)
    for table in (*tables, pl.DataFrame(columns), pa.table(columns)):
        np.testing.assert_allclose(xmsa.zscore(table, missing="pairwise"), expected, rtol=1e-14)


def test_gaps_stay_out_of_the_gradient():
    torch = pytest.importorskip("torch")
    for missing in ("drop", "pairwise"):
        x = torch.tensor(X, requires_grad=True)
        xmsa.zscore(x, missing=missing).nan_to_num().pow(3).sum().backward()
        assert x.grad.isfinite().all()
        assert (x.grad[x.isnan()] == 0).all()


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler"])
def test_estimators_pass_gaps_on_as_those_of_scikit_learn_do(name):
    theirs = getattr(pytest.importorskip("sklearn.preprocessing"), name)().fit(X)
    ours = getattr(xmsa.estimators, name)().partial_fit(X[:1]).partial_fit(X[1:])
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-12)
    np.testing.assert_array_equal(ours.n_samples_seen_, theirs.n_samples_seen_)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_small_tensors_are_scaled_as_large_ones_are(precision):
    torch = pytest.importorskip("torch")
    values = np.random.default_rng(0).normal(size=(50, 12)) + 3000
    tables = [values, values * 1e-30, values * 1e25, np.c_[values, np.full(50, 0.1)], values - 3000]
    tables[-1][:, 0] *= 1e-20
    for table in tables:
        x = torch.tensor(table.astype(precision), requires_grad=True)
        torch.testing.assert_close(xmsa.zscore(x), xmsa.scaler(x).transform(x))
