"""Labelled rows and columns are paired by their labels, or refused; never wrongly."""

import numpy as np
import pandas as pd
import pytest

import xmsa

_generator = np.random.default_rng(0)
X = _generator.normal(size=(30, 4)) + _generator.normal(size=(30, 1))
Y, W = X @ [1, 2, 3, 4] + _generator.normal(size=30), 1 + _generator.random(30)
FRAME, COEF = pd.DataFrame(X), np.linalg.lstsq(X - X.mean(axis=0), Y)[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda y: xmsa.ols(FRAME, y),
        lambda y: xmsa.ols([(FRAME, y)]),
        lambda y: xmsa.ols(FRAME, Y, weights=y.abs()),
        lambda y: xmsa.ols(X, pd.Series(Y), weights=y.abs()),
        lambda y: xmsa.ridge(FRAME, y.to_frame()),
        lambda y: xmsa.pcr(FRAME, y, "cv"),
        lambda y: xmsa.lstsq(FRAME, y),
        lambda y: xmsa.moments(FRAME, weights=y.abs()),
        lambda y: xmsa.ols(X, Y).diagnostics(FRAME, y),
        lambda y: xmsa.ols(X, Y).prediction_interval(FRAME, weights=y.abs()),
        lambda y: xmsa.relative_l1_error(pd.Series(Y), y),
    ],
)
def test_rows_in_another_order_are_refused(call):
    call(pd.Series(Y))
    with pytest.raises(ValueError, match=r"same row labels .* another order"):
        call(pd.Series(Y).sort_values())


def test_unrelated_labels_and_estimators_go_by_position():
    from xmsa.estimators import LinearRegression

    np.testing.assert_allclose(xmsa.ols(FRAME, pd.Series(Y, index=range(1, 31))).coef, COEF)
    np.testing.assert_allclose(LinearRegression().fit(FRAME, pd.Series(Y, FRAME.index[::-1])).coef_, COEF)


def test_numbered_columns_in_another_order():
    turned, expected = FRAME[[3, 1, 2, 0]], xmsa.ols(X, Y).predict(X)
    fit = xmsa.ols(turned, Y)
    for rows in (FRAME, turned, turned.to_numpy(), FRAME.assign(more=1)):
        np.testing.assert_allclose(fit.predict(rows), expected)
    for call in (
        lambda: xmsa.ols(FRAME, Y).predict(turned),
        lambda: xmsa.moments([FRAME, turned]),
        lambda: xmsa.moments(turned) + xmsa.moments(FRAME),
        lambda: xmsa.cdist(FRAME, turned),
    ):
        with pytest.raises(ValueError, match="numbered columns out of order"):
            call()


def test_numbers_that_name_columns_are_not_positions():
    table = pd.DataFrame(np.c_[X, Y], columns=[1, 2, 3, 4, 0])
    summary = xmsa.moments(table)
    np.testing.assert_allclose(summary.select([0, 1]).mean, [Y.mean(), X[:, 0].mean()])
    np.testing.assert_allclose(xmsa.ols(summary, 0).coef, COEF)
    with pytest.raises(ValueError, match="unknown column 0"):
        xmsa.efficacy(table[[1, 2]], kinds={0: "min"})


def test_relative_error_matches_columns():
    table = FRAME.add_prefix("v")
    assert xmsa.relative_l1_error(table, table.iloc[:, ::-1]) == 0


def test_a_vector_is_a_single_predictor(backend):
    slope, level = np.polyfit(X[:, 0], Y, 1)
    x, y = backend.array(X[:, 0]), backend.array(Y)
    for fit in (xmsa.ols(x, y), xmsa.ridge(x, y, 0), xmsa.pcr(x, y), xmsa.ols(iter([(x, y)]))):
        backend.assert_close(fit.params, [level, slope], rtol=backend.pick(1e-10, 1e-4))
        backend.assert_close(fit.predict(backend.array([5, 7])), level + slope * np.array([5, 7]))
    assert xmsa.ols(x, y).diagnostics(x, y).leverage.shape == (30,)
    backend.assert_close(xmsa.lstsq(x, y).solution, [X[:, 0] @ Y / (X[:, 0] @ X[:, 0])])


@pytest.mark.parametrize("method", [xmsa.pca, xmsa.cluster_variables, xmsa.factor])
@pytest.mark.parametrize("matrix", [np.cov(X.T), np.corrcoef(X.T).tolist(), np.tril(np.corrcoef(X.T))])
def test_a_matrix_passed_as_observations_is_pointed_out(method, matrix):
    with pytest.warns(xmsa.StatisticalWarning) as caught:
        method(matrix)
    assert "from_matrix" in str(caught[0].message)
