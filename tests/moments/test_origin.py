"""A fit remembers whether its moments had means and weights."""

import numpy as np
import pytest

import xmsa
from xmsa import Moments

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3)) @ RNG.normal(size=(3, 3)) + [10, -20, 5]
MEAN, STD, COV, CORR = X.mean(axis=0), X.std(axis=0, ddof=1), np.cov(X.T), np.corrcoef(X.T)
ROW_METHODS = [
    *("transform", "inverse_transform", "hotelling_t2"),
    *("reconstruction_error", "row_cos2", "row_contributions"),
]


@pytest.mark.parametrize("method", ROW_METHODS)
def test_rows_are_taken_only_once_the_means_are_given(backend, method):
    x = backend.array(X)
    with pytest.raises(ValueError, match=r"means are unknown.*mean=0"):
        getattr(xmsa.pca(Moments.from_matrix(backend.array(COV), n=30)), method)(x)
    expected = backend.host(getattr(xmsa.pca(x), method)(x))
    for summary in (
        Moments.from_matrix(backend.array(COV), n=30, mean=MEAN.tolist()),
        Moments.from_matrix(backend.array(CORR), n=30, mean=backend.array(MEAN), std=backend.array(STD)),
    ):
        actual = getattr(xmsa.pca(summary), method)(x)
        backend.assert_close(actual, expected, atol=backend.pick(1e-10, 1e-3))


def test_zero_means_say_that_rows_are_centred(backend):
    z = (X - MEAN) / STD
    fit = xmsa.pca(Moments.from_matrix(backend.array(CORR), mean=0, std=1))
    variances = backend.host(fit.transform(backend.array(z))).var(axis=0, ddof=1)
    np.testing.assert_allclose(variances, np.linalg.eigvalsh(CORR)[::-1], rtol=1e-4)


def test_a_matrix_with_means_scales_and_adds(backend64):
    summary = Moments.from_matrix(backend64.array(CORR), n=30, mean=MEAN.tolist(), std=STD.tolist())
    backend64.assert_close(xmsa.scaler(summary).transform(backend64.array(X)), (X - MEAN) / STD)
    backend64.assert_close((summary + xmsa.moments(backend64.array(2 * X))).cov, np.cov(np.r_[X, 2 * X].T))


def test_means_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=list("abc"))
    summary = Moments.from_matrix(frame.corr(), mean=frame.mean()[::-1], std=dict(frame.std()[::-1]))
    np.testing.assert_allclose([summary.mean, summary.std], [MEAN, STD])
    with pytest.raises(ValueError, match=r"mean and m do not have the same columns.*'c'"):
        Moments.from_matrix(frame.cov(), mean={"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (CORR, {"mean": MEAN}, "std=1 for z-scores"),
        (COV, {"std": STD}, "std is for a correlation matrix"),
        (CORR, {"std": [1, 0, 1]}, "std is not positive for column 1"),
        (COV, {"mean": [1, 2]}, r"mean has shape \(2,\)"),
        (COV, {"mean": [1, np.nan, 2]}, "mean .*NaN"),
    ],
)
def test_bad_means_and_scales(matrix, options, message):
    with pytest.raises(ValueError, match=message):
        Moments.from_matrix(matrix, **options)


def test_means_do_not_excuse_an_indefinite_matrix():
    with pytest.raises(ValueError, match="far from positive semi-definite"):
        xmsa.pca(Moments.from_matrix([[1], [0.9, 1], [0.9, -0.2, 1]], mean=0, std=1))


def test_modules_and_estimators_need_the_means():
    pytest.importorskip("torch")
    estimators = pytest.importorskip("xmsa.estimators")
    summary = Moments.from_matrix(COV, n=30)
    for module in (xmsa.nn.Standardize(), xmsa.nn.PCA(), xmsa.nn.Whiten()):
        with pytest.raises(ValueError, match="means are unknown"):
            module.fit(summary)
    chain = Moments.from_matrix([[1], [0.72, 1], [0.63, 0.56, 1]], n=30)
    for fit in (estimators.PCA(1).fit(chain), estimators.FactorAnalysis(1).fit(chain)):
        assert fit.get_covariance().shape == (3, 3)
        for method in (fit.transform, fit.score_samples):
            with pytest.raises(ValueError, match="means are unknown"):
                method(X)


def test_weighted_contributions_are_those_of_repeated_rows(backend):
    counts = np.tile([0, 1, 2], 10)  # They sum to the number of rows.
    x, weights = backend.array(X), backend.array(counts)
    fit = xmsa.pca(xmsa.moments(x[:9, :], weights=weights[:9]) + xmsa.moments(x[9:, :], weights=weights[9:]))
    repeated = np.repeat(X, counts, axis=0)
    left = np.linalg.svd(repeated - repeated.mean(axis=0), full_matrices=False)[0]
    expected = np.zeros((30, 3))
    np.add.at(expected, np.repeat(np.arange(30), counts), left**2)
    tolerance = backend.pick(1e-12, 1e-5)
    backend.assert_close(fit.row_contributions(x, weights=weights), expected, atol=tolerance)
    single = backend.host(fit.row_contributions(x, weights=1))
    np.testing.assert_allclose(single * counts[:, None], expected, atol=tolerance)
    with pytest.raises(ValueError, match="had weights"):
        fit.row_contributions(x)
