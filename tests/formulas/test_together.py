"""Formulas, gaps, weights, folds and names, where they meet."""

import numpy as np
import pytest

import xmsa
from tests.formulas.tables import payroll

pytest.importorskip("formulaic")


def test_the_intercept_alone_is_the_mean(tmp_path):
    frame = payroll()
    values = frame.bonus.dropna()
    n, deviations = len(values), values - values.mean()
    for data in (frame, [frame[:30], frame[30:]]):
        xmsa.save(xmsa.ols("bonus ~ 1", data=data, missing="drop"), tmp_path / "fit")
        fit = xmsa.load(tmp_path / "fit")
        np.testing.assert_allclose([*fit.params, *fit.stderr], [values.mean(), values.std() / n**0.5])
    sums = deviations.groupby(frame.firm).sum()
    clustered = fit.robust(frame, "cluster", groups="firm")
    np.testing.assert_allclose(clustered.stderr**2, sums @ sums / n**2 * len(sums) / (len(sums) - 1))
    np.testing.assert_allclose(fit.predict(frame[:3]), [values.mean()] * 3)
    assert clustered.term_tests().df == ()
    assert "Intercept" in str(clustered.summary())
    with pytest.raises(xmsa.InputError, match="no predictors"):
        xmsa.ridge("pay ~ 1", data=frame)


@pytest.mark.parametrize("method", [xmsa.pcr, xmsa.pls])
def test_the_column_of_folds_is_no_predictor(method):
    frame = payroll()[["years", "size", "pay", "grade"]]
    apart = method(frame[["years", "size"]], frame.pay, folds=frame.grade)
    for fit in (method(frame, "pay", folds="grade"), method("pay ~ .", data=frame, folds="grade")):
        assert fit.columns == ("years", "size")
        np.testing.assert_allclose(fit.path.press, apart.path.press)
    assert "grade" in method("pay ~ years + grade", data=frame, n_components=2, folds="grade").terms


def test_intervals_of_weighted_rows_with_gaps():
    frame = payroll()
    frame.loc[5, "w"] = np.nan
    fit = xmsa.ols("pay ~ grade + bonus", data=frame, weights="w", missing="drop")
    complete = frame.dropna(subset=["bonus", "w"])
    bounds = fit.prediction_interval(frame, weights="w")
    np.testing.assert_allclose(bounds[complete.index], fit.prediction_interval(complete, weights=complete.w))
    assert np.isnan(bounds[fit.dropped]).all()
    with pytest.raises(xmsa.InputError, match="gaps in other places"):
        fit.robust(frame[::-1])


def test_a_warning_counts_the_rows_with_gaps(backend):
    x = np.arange(6.0)[:, None] * [1, 2]
    with pytest.warns(xmsa.StatisticalWarning):
        fit = xmsa.ols(backend.array(x), backend.array(x[:, 0] ** 2), missing="drop")
    with pytest.warns(xmsa.StatisticalWarning) as caught:
        fit.predict(backend.array([[np.nan, 0], [1, 2], [1, 5]]))
    assert [list(warning.message.rows) for warning in caught] == [[2]]


def test_a_stepwise_fit_matches_a_dask_frame_and_a_series_by_name():
    frame = payroll()
    x = frame[["w", "years", "size"]]
    turned = frame[["years", "size", "w", "grade"]]
    lazy = pytest.importorskip("dask.dataframe").from_pandas(turned, npartitions=2)
    plain = xmsa.stepwise(x, frame.pay, "bic")
    coded = xmsa.stepwise("pay ~ w + grade + years", data=frame, criterion="bic")
    for fit, rows in ((plain, lazy[["years", "size", "w"]]), (coded, lazy)):
        assert "w" not in fit.columns
        np.testing.assert_allclose(fit.predict(rows).compute(), fit.predict(frame))
        np.testing.assert_allclose(fit.predict(frame.iloc[4]), fit.predict(frame)[4:5])
    single = xmsa.stepwise("pay ~ w + sqrt(years)", data=frame, criterion="bic")
    np.testing.assert_allclose(single.predict(frame.years), single.predict(frame))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_scaled_frame_is_read_by_its_names(library):
    frame = payroll(library)[["years", "size", "pay"]]
    z = xmsa.zscore(frame)
    expected = xmsa.ols(z[:, :2], z[:, 2])
    for fit in (xmsa.ols(z, "pay"), xmsa.ols("pay ~ .", data=z)):
        np.testing.assert_allclose(fit.robust(z).stderr, expected.robust(z[:, :2], z[:, 2]).stderr)
    fit = xmsa.ols("pay ~ exp(years) + size", data=z)
    design = np.c_[np.exp(z[:, 0]), z[:, 1]]
    np.testing.assert_allclose(fit.predict(xmsa.zscore(frame[["years", "size"]])), fit.predict(design))


def test_row_names_pass_through_a_coding_and_guard_the_pairing():
    frame = payroll().rename(index="row {}".format)
    scores = xmsa.pls("pay ~ grade + years", data=frame, n_components=2).transform(frame)
    assert xmsa.linkage(scores).names == tuple(frame.index)
    with pytest.warns(xmsa.StatisticalWarning, match="paired by position"):
        xmsa.ols(scores, frame.pay[::-1])


def test_a_comparison_has_truths_for_levels():
    assert xmsa.ols("pay ~ C(years > 10)", data=payroll()).columns == ("C(years > 10)[T.True]",)


@pytest.mark.parametrize("missing", ["drop", "pairwise"])
@pytest.mark.parametrize("method", [xmsa.scaler, xmsa.pca])
def test_a_fit_to_moments_treats_gaps_as_they_did(method, missing):
    frame = payroll()[["years", "bonus", "size"]]
    expected = method(frame, missing=missing).transform(frame)
    np.testing.assert_allclose(method(xmsa.moments(frame, missing=missing)).transform(frame), expected)
