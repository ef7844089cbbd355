"""Components and composite scores of tables with gaps."""

import numpy as np
import pytest

import xmsa
from tests.optional import optional

pd = optional("pandas")

ROW_METHODS = ("transform", "hotelling_t2", "reconstruction_error", "row_cos2", "row_contributions")


def tables(n=40, p=4):
    """A table with a gap in rows 1 and 5 and no value in row 3, and its complete rows."""
    rng = np.random.default_rng(0)
    x = np.float32(3 + rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, p))).astype(float)
    x[1, 0] = x[5, 2] = x[3] = np.nan
    return x, np.delete(x, [1, 3, 5], axis=0)


@pytest.mark.parametrize("shape", [(40, 4), (9, 12), (9, 8)])
def test_dropping_rows(backend, shape):
    x, complete = tables(*shape)
    fit = xmsa.pca(backend.array(x), 2, missing="drop")
    expected = np.linalg.eigvalsh(np.cov(complete.T))[:-3:-1]
    backend.assert_close(fit.eigenvalues[:2], expected)
    assert (backend.host(fit.dropped).tolist(), fit.n_dropped, fit.n) == ([1, 3, 5], 3, len(complete))
    assert "Incomplete rows dropped: 3" in fit.summary()
    for name in ROW_METHODS:
        found = backend.host(getattr(fit, name)(backend.array(x)))
        assert np.isnan(found[[1, 3, 5]]).all()
        backend.assert_close(getattr(fit, name)(backend.array(complete)), np.delete(found, [1, 3, 5], axis=0))
    rebuilt = backend.host(fit.inverse_transform(fit.transform(backend.array(x))))
    assert np.flatnonzero(np.isnan(rebuilt).any(axis=1)).tolist() == [1, 3, 5]


@pytest.mark.parametrize("whiten", [False, "zca"])
def test_a_gap_is_scored_as_the_mean(backend, whiten):
    x = tables()[0]
    fit = xmsa.pca(backend.array(x), 2, whiten=whiten, missing="pairwise")
    filled = backend.array(np.delete(np.where(np.isnan(x), np.nanmean(x, axis=0), x), 3, axis=0))
    for name in ROW_METHODS:
        found = backend.host(getattr(fit, name)(backend.array(x)))
        assert np.isnan(found[3]).all()
        backend.assert_close(
            getattr(fit, name)(filled), np.delete(found, 3, axis=0), atol=backend.pick(1e-12, 1e-5)
        )


def test_a_complete_wide_table_needs_no_pairs():
    x = tables(9, 12)[1]
    fit = xmsa.pca(x, missing="pairwise")
    assert not isinstance(fit.moments, xmsa.Moments)
    np.testing.assert_allclose(fit.eigenvalues, np.linalg.eigvalsh(np.cov(x.T))[::-1], atol=1e-12)


@pytest.mark.parametrize("options", [{"bootstrap": 5}, {"method": "efficacy", "weights": "entropy"}])
def test_composites_line_up_with_the_input(backend, options):
    x, complete = tables()
    options = options if "method" in options else options | {"n_components": 1}
    result = xmsa.composite(backend.array(x), missing="drop", **options)
    expected = xmsa.composite(complete.astype(backend.precision), **options)
    places = [1, 2, 3]
    backend.assert_close(result.scores, np.insert(expected.scores, places, np.nan), atol=1e-6)
    backend.assert_close(result.transform(backend.array(x)), backend.host(result.scores), atol=1e-6)
    np.testing.assert_array_equal(backend.host(result.ranks), np.insert(expected.ranks, places, -1))
    np.testing.assert_array_equal(backend.host(result.order), np.delete(range(40), [1, 3, 5])[expected.order])
    assert (backend.host(result.dropped).tolist(), result.n_dropped) == ([1, 3, 5], 3)
    if "bootstrap" in options:
        intervals = np.insert(expected.rank_intervals, places, -1, axis=0)
        np.testing.assert_array_equal(backend.host(result.rank_intervals), intervals)


@pytest.mark.filterwarnings("ignore:The sign of")
@pytest.mark.parametrize("kind", ["max", "min", 3, (-np.inf, 3)])
@pytest.mark.parametrize("method", ["pca", "efficacy"])
def test_a_gap_counts_as_the_average_of_its_oriented_column(backend64, kind, method):
    x = tables()[0][:, :2]
    result = xmsa.composite(backend64.array(x), method=method, kinds=[kind, "max"], missing="pairwise")
    scores = backend64.host(result.scores)
    others = np.c_[x[:, 0], np.full(len(x), x[1, 1])][~np.isnan(x[:, 0])]
    assert scores[1] == pytest.approx(backend64.host(result.transform(backend64.array(others))).mean())
    assert backend64.host(result.dropped).tolist() == [3]
    backend64.assert_close(result.transform(backend64.array(x)), scores, atol=1e-12)


def test_entropy_weights_use_the_values_that_are_there():
    x = tables()[0]
    shares = (x - np.nanmin(x, axis=0)) / np.nansum(x - np.nanmin(x, axis=0), axis=0)
    sizes = 1 + np.nansum(shares * np.log(shares + 1e-300), axis=0) / np.log([38, 39, 38, 39])
    result = xmsa.composite(x, method="efficacy", weights="entropy", missing="pairwise")
    np.testing.assert_allclose(result.weights, sizes / sizes.sum())


CALLS = [xmsa.pca, xmsa.composite, lambda x, **options: xmsa.composite(x, method="efficacy", **options)]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("shape", [(40, 4), (7, 8)])
def test_errors_name_the_place(call, shape):
    frame = pd.DataFrame(tables(*shape)[0], columns=list("abcdefgh")[: shape[1]])
    with pytest.raises(xmsa.InputError, match=r"row 1, column 'a'.*missing='drop'"):
        call(frame)
    with pytest.raises(xmsa.InputError, match="Unknown missing 'mean'"):
        call(frame, missing="mean")
    for missing in ("drop", "pairwise"):
        with pytest.raises(xmsa.InputError, match="Column 'b' of x has no values"):
            call(frame.assign(b=np.nan), missing=missing)
        with pytest.raises(xmsa.InputError, match="infinity in row 6, column 'b'"):
            call(frame.assign(b=frame.b.mask(frame.index == 6, np.inf)), missing=missing)


def test_the_bootstrap_needs_complete_rows():
    with pytest.raises(xmsa.InputError, match="bootstrap needs complete rows"):
        xmsa.composite(tables()[0], missing="pairwise", bootstrap=10)


def test_plots_leave_out_the_dropped_rows():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    x, names = tables(7)[0], list("abcdefg")
    ax = xmsa.plot.ranking(xmsa.composite(x, method="efficacy", missing="drop"), labels=names)
    assert {label.get_text() for label in ax.get_yticklabels()} == set("aceg")
    ax = xmsa.plot.biplot(xmsa.pca(x, missing="drop"), x, labels=names, groups=list("xxxyyyy"))
    assert {text.get_text() for text in ax.texts} & set(names) == set("aceg")
    pyplot.close("all")


def test_slightly_indefinite_correlations_are_smoothed(backend):
    matrix = backend.array([[1, 0.7, 0.7], [0.7, 1, -0.05], [0.7, -0.05, 1]])
    with pytest.warns(xmsa.StatisticalWarning, match="smoothed"):
        fit = xmsa.pca(xmsa.Moments.from_matrix(matrix), standardize=True)
    assert fit.rank == 2
    loadings = backend.host(fit.loadings)
    np.testing.assert_allclose(loadings @ loadings.T, backend.host(matrix), atol=0.015)
    backend.assert_close(fit.communalities, np.ones(3))


def test_parallel_analysis_counts_the_rows_that_pairs_share():
    x = tables(200)[1]
    x[np.random.default_rng(0).random(x.shape) < 0.4] = np.nan
    present = (~np.isnan(x)).astype(int)
    n = 1 / np.mean(1 / (present.T @ present)[np.triu_indices(4, 1)])
    fit = xmsa.pca(x, "parallel", standardize=True, missing="pairwise")
    expected = xmsa.pca(xmsa.Moments.from_matrix(np.eye(4), n=int(n))).parallel_thresholds()
    np.testing.assert_allclose([fit.thresholds, fit.parallel_thresholds()], [expected] * 2)


@pytest.mark.parametrize("missing", ["drop", "pairwise"])
def test_estimators_take_gaps_through_moments(missing):
    pytest.importorskip("sklearn")
    from xmsa.estimators import PCA, FactorAnalysis

    x, complete = tables()
    frame = pd.DataFrame(complete if missing == "drop" else x)
    summary = xmsa.moments(x, missing=missing)
    np.testing.assert_allclose(PCA().fit(summary).explained_variance_, np.linalg.eigvalsh(frame.cov())[::-1])
    model = FactorAnalysis(1).fit(summary)
    np.testing.assert_allclose(model.mean_, frame.mean())
    np.testing.assert_allclose(np.diag(model.get_covariance()), frame.var(ddof=0), rtol=1e-6)
