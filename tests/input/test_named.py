"""Names survive scalings and transforms, and one row is a table of one row."""

import pickle

import numpy as np
import pytest

import xmsa
from tests.optional import optional
from xmsa._input.frames import column_names, row_names

pd = optional("pandas")


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(8, 3)), list("stuvwxyz"), list("abc"))


@pytest.mark.parametrize(
    "scale", [xmsa.zscore, xmsa.minmax, xmsa.efficacy, lambda x: xmsa.scaler(x).transform(x[["c", "b", "a"]])]
)
def test_names_reach_the_next_call(frame, scale):
    z = scale(frame)
    assert xmsa.linkage(z).names == tuple(frame.index)
    assert xmsa.pca(z).columns == tuple("abc")
    assert xmsa.linkage(xmsa.pca(z, 2).transform(z)).names == tuple(frame.index)


def test_it_acts_as_a_plain_array(frame):
    z, plain = xmsa.zscore(frame), xmsa.zscore(frame.to_numpy())
    assert type(plain) is type(z[:, 0]) is type(z + 1) is type(z.mean(axis=0)) is np.ndarray
    assert type(z.sum()) is type(z.max()) is type(z[0, 0]) is np.float64
    assert repr(z) == repr(plain)
    assert b"xmsa" not in pickle.dumps(z)
    assert np.array_equal(pickle.loads(pickle.dumps(z)), plain)
    for derived in (z[::-1], z.T, z.reshape(3, 8), np.sort(z, axis=0), np.roll(z, 1, 0), z.take([1, 0], 0)):
        assert row_names(derived) is column_names(derived) is None


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "change",
    [
        lambda z: z.sort(axis=0),
        np.random.default_rng(0).shuffle,
        lambda z: np.asarray(z).__setitem__([2, 5], z[[5, 2]]),
        lambda z: z.T.__setitem__([0, 2], z.T[[2, 0]]),
    ],
)
def test_names_go_when_it_is_reordered_in_place(frame, change, dtype):
    for table in (frame, (frame > 0) * 1.0):
        z = xmsa.minmax(table.astype(dtype))
        before = np.array(z)
        change(z)
        assert not np.array_equal(z, before)
        assert row_names(z) is column_names(z) is None


def test_named_arrays_are_matched_by_name_where_they_can_be(frame):
    fit = xmsa.pca(xmsa.zscore(frame))
    scores = fit.transform(xmsa.zscore(frame))
    np.testing.assert_allclose(fit.transform(xmsa.zscore(frame[["c", "a", "b"]])), scores)
    np.testing.assert_allclose(fit.transform(xmsa.zscore(frame.add_prefix("new_"))), scores)


def test_one_row(frame):
    fits = (xmsa.scaler(frame).transform, xmsa.pca(frame).transform, xmsa.ols(frame, range(8)).predict)
    mixed = frame.assign(note="text")[["note", "c", "a", "b"]]
    for apply in fits:
        for row in (frame.iloc[2], mixed.iloc[2], frame.to_numpy()[2], frame.iloc[2].tolist()):
            np.testing.assert_allclose(apply(row), apply(frame)[2:3], strict=True)
        with pytest.raises(xmsa.InputError, match=r"lacks the fitted column\(s\) \['b'\]"):
            apply(frame.iloc[2].drop("b"))


def test_a_series_for_a_fit_of_one_column_is_a_row_only_if_it_has_that_label(frame):
    fit = xmsa.scaler(frame[["b"]])
    np.testing.assert_array_equal(fit.transform(frame["b"]), fit.transform(frame))
    np.testing.assert_array_equal(fit.transform(frame.iloc[2]), fit.transform(frame)[2:3])


def test_frames_of_results(frame):
    pd.testing.assert_series_equal(xmsa.moments(frame).to_frame()["Mean"], frame.mean(), check_names=False)
    pd.testing.assert_series_equal(xmsa.scaler(frame).to_frame()["Scale"], frame.std(), check_names=False)


def test_two_scaled_tables_are_paired_by_name_if_they_can_be(frame):
    z = xmsa.minmax(frame)
    for other in (frame[frame.columns[::-1]], frame.add_prefix("other ")):
        assert xmsa.relative_l1_error(z, xmsa.minmax(other)) == 0
