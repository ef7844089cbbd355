"""The estimators, side by side with scikit-learn's own."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import xmsa

pytest.importorskip("sklearn")

from sklearn import cluster, decomposition, linear_model, preprocessing
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from xmsa import estimators as ours

THEIRS = {
    kind.__name__: kind
    for kind in (
        *(preprocessing.StandardScaler, preprocessing.MinMaxScaler, cluster.AgglomerativeClustering),
        *(decomposition.PCA, decomposition.FactorAnalysis, linear_model.LinearRegression, linear_model.Ridge),
    )
}
INCREMENTAL = [
    ours.StandardScaler(),
    ours.MinMaxScaler(),
    ours.EfficacyScaler({1: "min", 2: 0.5}),
    ours.PCA(3, whiten=True),
    ours.FactorAnalysis(2),
    ours.LinearRegression(),
    ours.Ridge(2.0),
    ours.PCR(3),
]
each_incremental = pytest.mark.parametrize("model", INCREMENTAL, ids=lambda model: type(model).__name__)


def data(n=150, p=7, seed=0):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(n, 2)) @ rng.normal(size=(2, p)) + rng.normal(size=(n, p))) * np.arange(
        1, p + 1
    ) + 9
    return x, x @ rng.normal(size=(p, 2)) + rng.normal(size=(n, 2))


def output(model, x):
    return model.predict(x) if is_regressor(model) else model.transform(x)


def assert_same(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def both(name, options, *arguments):
    return (kind(**options).fit(*arguments) for kind in (getattr(ours, name), THEIRS[name]))


def assert_same_attributes(mine, theirs, but=()):
    for name, value in vars(theirs).items():
        if name.endswith("_") and not name.startswith("_"):
            own = getattr(mine, name)
            if value is None and name not in but:
                assert own is None
            elif name not in but:
                assert_same(own, value)


@pytest.mark.filterwarnings("ignore:(Heywood|The best (fit|number)):xmsa.StatisticalWarning")
@pytest.mark.parametrize("name", ours.__all__)
def test_passes_the_common_checks(name):
    results = check_estimator(getattr(ours, name)(), on_skip=None)
    assert len(results) > 40
    # That check runs only if SCIPY_ARRAY_API was set before SciPy was imported.
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.parametrize("name", THEIRS)
def test_parameters_are_scikit_learns(name):
    def parameters(kind):
        return [(p.name, p.kind, p.default) for p in inspect.signature(kind).parameters.values()]

    added = ("missing", "metric_params") if name == "AgglomerativeClustering" else ()
    own = [(key, inspect.Parameter.KEYWORD_ONLY, None) for key in added]
    assert parameters(getattr(ours, name)) == parameters(THEIRS[name]) + own


@pytest.mark.parametrize(
    ("name", "options", "weights"),
    [
        ("StandardScaler", {}, None),
        ("StandardScaler", {"with_mean": False}, np.linspace(0, 0.01, 150)),
        ("StandardScaler", {"with_std": False}, 2.5),
        ("StandardScaler", {"with_mean": False, "with_std": False}, None),
        ("MinMaxScaler", {}, None),
        ("MinMaxScaler", {"feature_range": (-2, 3), "clip": True}, None),
    ],
)
def test_scalers_agree(name, options, weights):
    x, new = data()[0], data(seed=1)[0]
    x[:, 3] = 4
    mine, theirs = both(name, options, x, None, *[weights] * (weights is not None))
    assert_same_attributes(mine, theirs)
    assert_same(mine.transform(new), theirs.transform(new))
    assert_same(mine.inverse_transform(new), theirs.inverse_transform(new))


@pytest.mark.parametrize("n_components", [None, 2, 0.9, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_agrees_up_to_sign(n_components, whiten):
    x, new = data()[0], data(seed=1)[0]
    mine, theirs = both("PCA", {"n_components": n_components, "whiten": whiten}, x)
    theirs.components_ *= np.sign(theirs.components_.sum(axis=1, keepdims=True))
    assert_same_attributes(mine, theirs)
    assert_same(scores := mine.transform(new), theirs.transform(new))
    assert_same(mine.inverse_transform(scores), theirs.inverse_transform(scores))
    theirs.whiten = False  # Whitening the scores does not change the model of the rows.
    assert_same(mine.get_covariance(), theirs.get_covariance())
    assert_same(mine.get_precision(), theirs.get_precision())
    assert_same(mine.score_samples(new), theirs.score_samples(new))
    assert_same(mine.score(new), theirs.score(new))


def test_pca_of_wide_data():
    x = data(10, 30)[0]
    mine, theirs = both("PCA", {"n_components": 4, "svd_solver": "full"}, x)
    assert_same_attributes(mine, theirs, but=["components_"])
    assert ours.PCA().fit_transform(x).shape == (10, 10)
    assert ours.PCA().fit(x).score(x) == -np.inf


@pytest.mark.parametrize("rotation", [None, "varimax", "quartimax"])
def test_factor_analysis_agrees_with_a_converged_fit(rotation):
    x = data(400)[0]
    options = {
        "n_components": 2,
        "rotation": rotation,
        "tol": 1e-12,
        "svd_method": "lapack",
        "max_iter": 9999,
    }
    mine, theirs = both("FactorAnalysis", options, x)
    overlap = mine.components_ @ np.linalg.pinv(theirs.components_)
    assert_same(np.abs(overlap).max(axis=1) if rotation else np.abs(np.diag(overlap)), [1, 1], 1e-4)
    theirs.components_ = overlap @ theirs.components_
    assert_same_attributes(mine, theirs, but=["components_", "noise_variance_", "loglike_", "n_iter_"])
    assert_same(mine.noise_variance_, theirs.noise_variance_, 1e-4)
    assert_same(mine.transform(x), theirs.transform(x), 1e-4)
    assert_same(mine.loglike_[-1], theirs.loglike_[-1])
    assert_same(mine.score(x), theirs.score(x))


@pytest.mark.filterwarnings("ignore:Heywood:xmsa.StatisticalWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_components", [None, 2, 5, 20])
@pytest.mark.parametrize("n", [6, 200])
def test_factor_analysis_takes_what_scikit_learn_takes(n_components, n):
    x = np.c_[data(n)[0], np.zeros(n)]
    mine = ours.FactorAnalysis(n_components).fit(x)
    with np.errstate(all="ignore"):
        theirs = decomposition.FactorAnalysis(n_components, max_iter=50).fit(x)
    assert mine.transform(x).shape == (n, min(n_components or 8, 8))
    assert not mine.components_[:, 7].any()
    assert np.isfinite(mine.score(x))
    assert n < 8 or mine.score(x) >= theirs.score(x) - 1e-3


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [0, slice(0, 1), slice(None)], ids=["vector", "column", "matrix"])
@pytest.mark.parametrize("kind", ["plain", "weighted", "collinear"])
def test_regressors_agree(name, fit_intercept, targets, kind):
    (x, y), weights = data(), np.linspace(0, 2, 150) if kind == "weighted" else None
    x = np.c_[x, x[:, 0] - x[:, 1]] if kind == "collinear" else x
    mine, theirs = both(name, {"fit_intercept": fit_intercept}, x, y[:, targets], weights)
    assert_same_attributes(mine, theirs, but=["n_iter_", "solver_"])
    assert_same(mine.predict(x), theirs.predict(x))
    assert_same(mine.score(x, y[:, targets], weights), theirs.score(x, y[:, targets], weights))


def test_wide_regressions_and_a_penalty_for_each_target():
    for x, y in (data(), data(10, 30)):
        assert_same_attributes(
            *both("Ridge", {"alpha": np.array([0.5, 300])}, x, y), but=["n_iter_", "solver_"]
        )
    mine, theirs = both("LinearRegression", {}, x, y)
    assert_same(mine.coef_, theirs.coef_)
    with pytest.raises(ValueError, match="3 penalties"):
        ours.Ridge([1, 2, 3]).fit(x, y)


def test_regressors_keep_the_accuracy_of_the_functions():
    t = np.linspace(1, 2, 400)
    x, y = np.vander(t, 8, increasing=True)[:, 1:], np.sin(t)
    assert_same(ours.LinearRegression().fit(x, y).coef_, xmsa.ols(x, y).coef, 1e-13)
    assert_same(ours.PCR("cv", folds=5).fit(x, y).coef_, xmsa.pcr(x, y, "cv", folds=5).coef, 1e-13)
    assert not hasattr(ours.PCR("cv"), "partial_fit")


@pytest.mark.parametrize(
    "options",
    [
        {"compute_distances": True},
        {"n_clusters": 5, "linkage": "complete", "metric": "manhattan"},
        {"n_clusters": None, "distance_threshold": 0.2, "linkage": "average", "metric": "cosine"},
        {"n_clusters": 4, "linkage": "average", "metric": pairwise_distances},
        {"n_clusters": 4, "linkage": "average", "metric": "precomputed"},
    ],
)
def test_clustering_agrees(options):
    x = data()[0]
    x = pairwise_distances(x) if options.get("metric") == "precomputed" else x
    mine, theirs = both("AgglomerativeClustering", options, x)
    assert_same_attributes(mine, theirs, but=["labels_"])
    assert adjusted_rand_score(mine.labels_, theirs.labels_) == 1
    assert_same(mine.tree_.cut(mine.n_clusters_), mine.labels_)


def test_clusters_at_the_threshold_stay_apart(tmp_path):
    options = {"n_clusters": None, "distance_threshold": 2, "linkage": "single", "memory": str(tmp_path)}
    assert ours.AgglomerativeClustering(**options).fit_predict([[0], [1], [3]]).tolist() == [0, 0, 1]
    assert any(tmp_path.rglob("output.pkl"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ours.AgglomerativeClustering(connectivity=np.ones((150, 150))), "only connectivity=None"),
        (ours.AgglomerativeClustering(distance_threshold=1), "exactly one"),
        (ours.AgglomerativeClustering(metric="l1"), "needs Euclidean"),
        (ours.FactorAnalysis(noise_variance_init=np.ones(7)), "only noise_variance_init=None"),
        (ours.LinearRegression(positive=True), "only positive=False"),
        (ours.LinearRegression(tol=0.1), "only tol=1e-06"),
        (ours.Ridge(positive=True), "only positive=False"),
        (ours.Ridge(solver="magic"), "'solver' parameter"),
        (ours.PCA(8), "between 1 and"),
    ],
)
def test_what_cannot_be_honoured_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data())
    assert not hasattr(model, "n_features_in_")


@each_incremental
@pytest.mark.parametrize(("first", "size"), [(0, 1), (0, 40), (100, 7)])
def test_partial_fit_is_exact(model, first, size):
    x, y = data()
    x += 1e4
    part = clone(model).fit(x[:first], y[:first]) if first else clone(model)
    for start in range(first, 150, size):
        part.partial_fit(x[start : start + size], y[start : start + size])
    with pytest.raises(ValueError, match="infinity"):
        part.partial_fit(x * np.inf, y)
    expected = output(clone(model).fit(x, y), x)
    assert_same(output(pickle.loads(pickle.dumps(part)), x), expected)
    assert_same(output(clone(model).fit(zip(np.split(x, 3), np.split(y, 3), strict=True)), x), expected)
    assert_same(output(part.fit(x, y), x), expected)


def test_partial_fit_uses_the_parameters_of_its_call_and_the_latest_rows():
    x = data()[0]
    model = ours.PCA(2).partial_fit(x[:50]).set_params(n_components=3)
    assert (model.n_components_, model.n_samples_) == (2, 50)
    assert (model.partial_fit(x[50:]).n_components_, model.n_samples_) == (3, 150)
    with pytest.raises(NotFittedError):
        _ = clone(model).components_
    with pytest.raises(NotFittedError, match=r"no fit yet\. X has 1 sample"):
        clone(model).partial_fit(x[:1]).transform(x)
    assert "PCA" in clone(model).partial_fit(x[:1])._repr_html_()


@pytest.mark.parametrize("model", [ours.PCA(1), ours.Ridge(), ours.LinearRegression()], ids=repr)
def test_a_fit_does_not_keep_its_rows(model):
    for x, y in (data(2000, 7), data(40, 500)):
        assert len(pickle.dumps(model.fit(x, y))) < x.nbytes / 3
    with pytest.raises(ValueError, match="pass every batch to partial_fit"):
        model.partial_fit(x, y)
    (x, y), few, many = data(), clone(model), clone(model)
    for start in range(0, 120, 10):
        many.partial_fit(x[start : start + 10], y[start : start + 10])
    assert len(pickle.dumps(many)) < len(pickle.dumps(few.partial_fit(x[:10], y[:10]))) + 100


@each_incremental
def test_arrays_stay_in_their_library(model, backend):
    x, y = data()
    rows = backend.array(x)
    fit = clone(model).fit(rows[:100, :], y[:100]).partial_fit(rows[100:, :], backend.array(y[100:]))
    expected = output(clone(model).fit(x, y), x)
    backend.assert_close(output(fit, rows), expected, atol=backend.pick(1e-9, 2e-3))
    if hasattr(fit, "score"):
        assert fit.score(rows, y) == pytest.approx(clone(model).fit(x, y).score(x, y), rel=1e-4)
    for name in dir(fit):
        if name[0] != "_" and name[-1] == "_" and getattr(value := getattr(fit, name), "ndim", 0):
            backend.host(value)


@each_incremental
def test_a_fit_follows_new_rows_to_their_library(model):
    (x, y), torch = data(), pytest.importorskip("torch")
    fit, rows = clone(model).fit(x, y), torch.tensor(x, requires_grad=True)
    assert output(fit, rows).requires_grad
    assert_same(output(fit, rows).detach(), output(fit, x))
    assert_same(output(clone(model).fit(rows, y), x), output(fit, x))
    if hasattr(fit, "score"):
        assert_same(fit.score(rows, y), fit.score(x, y))
        assert_same(fit.score(rows.bfloat16(), torch.tensor(y).bfloat16()), fit.score(x, y), 1e-2)


def test_a_gradient_in_the_targets_is_not_dropped():
    (x, y), torch = data(), pytest.importorskip("torch")
    targets = torch.tensor(y, requires_grad=True)
    assert ours.Ridge().fit(torch.tensor(x), targets).coef_.requires_grad
    with pytest.raises(TypeError, match="No gradient can flow to y"):
        ours.Ridge().fit(x, targets)


@pytest.mark.parametrize("model", [ours.StandardScaler(), ours.PCA(2), ours.Ridge(), ours.PCR(3)], ids=repr)
def test_moments_stand_in_for_rows(model):
    x, y = data()[0], data()[1][:, 0]
    table = np.c_[x, y] if is_regressor(model) else x
    fit = clone(model).fit(xmsa.moments(table[:100])).partial_fit(x[100:], y[100:])
    assert_same(output(fit, x), output(clone(model).fit(x, y), x))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_grid_search_over_a_pipeline(library):
    x, y = data()
    grid = {"pca__n_components": [2, 6], "ridge__alpha": [0.1, 100]}

    def search(kinds, x, y):
        steps = [kinds(name)() for name in ("StandardScaler", "PCA", "Ridge")]
        return GridSearchCV(make_pipeline(*steps), grid, cv=3, error_score="raise").fit(x, y)

    convert = pytest.importorskip(library).asarray
    mine, theirs = search(lambda name: getattr(ours, name), convert(x), convert(y)), search(THEIRS.get, x, y)
    assert_same(mine.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert type(mine.predict(convert(x))) is type(convert(x))


@each_incremental
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_are_matched_by_name(model, library):
    (x, y), frames, names = data(), pytest.importorskip(library), list("abcdefg")
    frame = frames.DataFrame(dict(zip(names, x.T, strict=True)))
    fit = clone(model).fit(frame[:100], y[:100]).partial_fit(frame[names[::-1]][100:], y[100:])
    expected = output(clone(model).fit(x, y), x)
    assert fit.feature_names_in_.tolist() == names
    assert_same(output(fit, frame[names[::-1]]), expected)
    with pytest.raises(ValueError, match=r"lacks the fitted column\(s\) \['a'\]"):
        output(fit, frame[names[1:]])
    if not is_regressor(model):
        table = fit.set_output(transform=library).transform(frame[names[::-1]])
        assert list(table.columns) == fit.get_feature_names_out().tolist()
        assert_same(table.to_numpy(), expected)
    assert not hasattr(fit.fit(x, y), "feature_names_in_")


@each_incremental
def test_dask_arrays_stay_lazy(model):
    (x, y), da = data(), pytest.importorskip("dask.array")
    lazy = da.from_array(x, chunks=(60, -1))
    assert_same(output(clone(model).fit(lazy, y), lazy).compute(), output(clone(model).fit(x, y), x))


@pytest.mark.parametrize(("adapter", "module"), [("estimators", "sklearn"), ("nn", "torch")])
def test_a_missing_extra_is_named(adapter, module):
    code = f"import sys; sys.modules[{module!r}] = None; import xmsa.{adapter}"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stderr
    assert f'pip install ".[{module}]"' in errors
