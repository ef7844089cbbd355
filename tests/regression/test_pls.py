"""Partial least squares against R and its definition, and the folds that it shares with `pcr`."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pytest

import xmsa
from tests.hard_tables import in_turn
from xmsa._runtime import thresholds

R = json.loads(Path(__file__).with_name("answers_shrinkage.json").read_text("ascii"))
at_any_edge = pytest.mark.filterwarnings("ignore:The best (fit|number)")


def sample(n, p, m=2, seed=0):
    rng = np.random.default_rng(seed)
    x = (
        rng.normal(size=(n, 3)) @ rng.normal(size=(3, p))
        + rng.normal(size=(n, p)) * rng.uniform(0.3, 1, p)
        + 2
    )
    return x, x @ rng.normal(size=(p, m)) + 2 * rng.normal(size=(n, m)), rng.integers(0, 4, n) / 2


def nipals(x, y, w, k, standardize=True):
    """The parameters, by deflating the rows."""
    mean, level = np.average(x, 0, w), np.average(y, 0, w)
    scale = np.sqrt(np.average((x - mean) ** 2, 0, w)) if standardize else np.ones(x.shape[1])
    z, target = (x - mean) / scale * np.sqrt(w)[:, None], (y - level) * np.sqrt(w)[:, None]
    left, weights = z, []
    for _ in range(k):
        weights.append(np.linalg.svd(left.T @ target, full_matrices=False)[0][:, 0])
        t = left @ weights[-1]
        left = left - np.outer(t, t @ left) / (t @ t)
    weights = np.transpose(weights)
    coef = weights @ np.linalg.lstsq(z @ weights, target)[0] / scale[:, None]
    return np.vstack([level - mean @ coef, coef])


def fold_errors(x, y, w, labels, most):
    """Shape (folds, most, m)."""

    def errors(held, k):
        params = nipals(x[~held], y[~held], w[~held], k)
        return w[held] @ (y[held] - params[0] - x[held] @ params[1:]) ** 2

    return np.array([[errors(labels == fold, k + 1) for k in range(most)] for fold in np.unique(labels)])


@at_any_edge
@pytest.mark.parametrize("case", R["pls"])
def test_agrees_with_r(backend, case):
    expected, y = dict(R["pls"][case]), np.array(R["y"])
    x, y = backend.array(R["x"]), backend.array(y if case == "two" else y[:, 0])
    tolerances = {"rtol": backend.pick(1e-9, 1e-4), "atol": backend.pick(0, 1e-4)}
    path = xmsa.pls(x, y, standardize=case != "raw", folds=R["labels"], max_components=4).path
    for name, values in expected.pop("path").items():
        backend.assert_close(getattr(path, name), values, **tolerances)
    fit = xmsa.pls(x, y, 4, standardize=case != "raw")
    backend.assert_close(fit.transform(x), expected.pop("scores"), **tolerances)
    for name, values in expected.items():
        backend.assert_close(getattr(fit, name), values, **tolerances)


@pytest.mark.parametrize("shape", [(120, 5, 2), (12, 30, 1), (20, 4, 6)])
def test_every_source_gives_the_definition(backend64, shape):
    data = sample(*shape)
    x, y, w = map(backend64.array, data)
    responses = list(range(shape[1], shape[1] + shape[2]))
    sources = [
        ((x, y), w),
        (([(x[:7, :], y[:7, :]), (x[7:, :], y[7:, :])], None), w),
        ((xmsa.moments(backend64.array(np.c_[data[:2]]), weights=2 * w), responses), None),
    ]
    for source, weights in in_turn(backend64, sources):
        for standardize in (True, False):
            fit = xmsa.pls(*source, 3, weights=weights, standardize=standardize)
            backend64.assert_close(fit.params, nipals(*data, 3, standardize), rtol=1e-8)


@at_any_edge
@pytest.mark.parametrize("entries", [0, 10**9], ids=["products", "qr"])
def test_cross_validation_refits_every_fold(backend64, monkeypatch, entries):
    monkeypatch.setattr(thresholds, "PLS_PRODUCT_ENTRIES", entries)
    x, y, w = sample(90, 6)
    fit = xmsa.pls(*map(backend64.array, (x, y)), weights=backend64.array(w), folds=3, max_components=3)
    assert (fit.solver == "cholesky") == (entries == 0)
    x, y, w = x[w > 0], y[w > 0], w[w > 0]
    labels = np.arange(len(x)) % 3
    errors = fold_errors(x, y, w, labels, 3)
    backend64.assert_close(fit.path.press, errors.sum(axis=0))
    sizes = np.bincount(labels, w)[:, None, None]
    variance = np.sum(sizes * (errors / sizes - errors.sum(axis=0) / w.sum()) ** 2, axis=0) / w.sum()
    backend64.assert_close(fit.path.press_stderr, w.sum() * np.sqrt(variance / 2))
    backend64.assert_close(fit.params, nipals(x, y, w, 1 + np.argmin(errors.sum(axis=(0, 2)))))


def test_the_one_standard_error_rule():
    x, y, _ = sample(60, 12)
    totals = fold_errors(x, y, np.ones(60), np.arange(60) % 5, 12).sum(axis=2)
    best = np.argmin(totals.mean(axis=0))
    expected = np.argmax(totals.mean(axis=0) <= totals[:, best].mean() + totals[:, best].std(ddof=1) / 5**0.5)
    fit = xmsa.pls(x, y, folds=5, rule="one-se")
    assert fit.n_components == expected + 1 < best + 1
    assert "one-standard-error" in fit.summary()

    x, y = x, x[:, 0] + y[:, 0] / 4
    least, fit = xmsa.pcr(x, y), xmsa.pcr(x, y, rule="one-se")
    bound = (least.path.press + least.path.press_stderr)[least.n_components - 1]
    assert fit.n_components == 1 + np.argmax(least.path.press <= bound) < least.n_components
    with pytest.raises(TypeError, match="needs rows to hold out"):
        xmsa.pcr(xmsa.moments(x), rule="one-se")


@at_any_edge
@pytest.mark.parametrize("method", ["pls", "pcr"])
def test_labels_line_up_with_the_rows_of_every_source(method):
    da, pd = pytest.importorskip("dask.array"), pytest.importorskip("pandas")
    x, y, w = sample(40, 3, 1)
    labels = np.array(list("abcab"))[np.arange(40) ** 2 % 7 % 5]
    fit = getattr(xmsa, method)
    kept = (w > 0) & (np.arange(40) != 4)
    expected = fit(x[kept], y[kept], weights=w[kept], folds=labels[kept]).path.press
    x[4, 1] = np.nan
    options = {"weights": w, "folds": labels, "missing": "drop"}
    frame = pd.DataFrame(x, columns=list("uvw")).assign(y=y, site=labels, size=w)
    for found in (
        fit(x, y, **options),
        fit([(x[:9], y[:9]), (x[9:], y[9:])], **options),
        fit(da.from_array(x, chunks=(15, 3)), y, **options),
        fit("y ~ u + v + w", data=frame, weights="size", folds="site", missing="drop"),
    ):
        np.testing.assert_allclose(found.path.press.ravel(), expected.ravel())
        assert found.dropped.tolist() == [4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": [0, 1] * 9}, "18 label"),
        ({"folds": [0, 1] * 11}, "22 label"),
        ({"folds": ["a"] * 20}, "the same label"),
        ({"folds": [0, 1] * 9 + [0, None]}, "no label in row 19"),
        ({"folds": [0] * 19 + [1]}, "too few"),
        ({"rule": "best"}, "Unknown rule"),
        ({"n_components": 0}, "at least 1"),
        ({"n_components": "auto"}, "Unknown n_components"),
        ({"max_components": 0}, "max_components must"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(xmsa.InputError, match=message):
        xmsa.pls(*sample(20, 3)[:2], **options)


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(TypeError, match="needs rows to hold out"):
        xmsa.pls(xmsa.moments(sample(20, 3)[0]))
    with pytest.raises(xmsa.InputError, match="Every column of x is constant"):
        xmsa.pls(np.ones((20, 2)), np.arange(20))
    with pytest.raises(xmsa.InputError, match="has 1 row"):
        xmsa.pls([[1, 2]], [3], 1)


def test_a_constant_response_gets_no_component(backend):
    x = backend.array(sample(20, 3)[0])
    fit = xmsa.pls(x, backend.array(np.full(20, 2.5)), folds=2)
    assert fit.n_components == 0
    backend.assert_close(fit.params, [2.5, 0, 0, 0])
    assert "Used: 0" in fit.summary()


@pytest.mark.parametrize("standardize", [False, True])
def test_all_components_give_the_shortest_least_squares_fit(backend, monkeypatch, standardize):
    monkeypatch.setattr(thresholds, "PLS_PRODUCT_ENTRIES", 0)
    x, y, _ = sample(200, 4, 1)
    x = np.c_[x, x[:, 0] / 3 + x[:, 1], np.full(200, 0.1)]
    scale = np.r_[x[:, :5].std(axis=0), 1] if standardize else 1
    expected = np.linalg.lstsq((x - x.mean(axis=0)) / scale, y[:, 0], rcond=1e-10)[0] / scale
    fit = xmsa.pls(backend.array(x), backend.array(y[:, 0]), 6, standardize=standardize)
    assert fit.n_components == 4
    backend.assert_close(fit.coef, expected, rtol=backend.pick(1e-9, 1e-4), atol=1e-14)


@pytest.mark.parametrize("case", ["collinear", "units", "huge row", "tiny", "huge"])
def test_hard_tables_keep_their_digits(backend64, monkeypatch, case):
    monkeypatch.setattr(thresholds, "PLS_PRODUCT_ENTRIES", 0)
    x, y, _ = sample(30, 3, 1)
    if case == "collinear":
        x[:, 2] = x[:, 0] + 1e-6 * x[:, 2]
    if case == "huge row":
        x[0], y[0] = 1e8 * x[0], 1e8 * y[0]
    units = {"units": [1e-6, 1e9, 1], "tiny": 1e-200, "huge": 1e200}.get(case, 1)
    with mpmath.workdps(60):
        a = mpmath.matrix(np.c_[np.ones(30), x].tolist())
        expected = np.array(mpmath.lu_solve(a.T * a, a.T * mpmath.matrix(y.tolist())), dtype=float).ravel()
    for standardize in (False, True):
        fit = xmsa.pls(backend64.array(x * units), backend64.array(y[:, 0]), 3, standardize=standardize)
        backend64.assert_close(fit.coef, expected[1:] / units, rtol=1e-6)


def test_more_components_are_tried_while_they_help():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(200, 40))
    x, y = scores * 0.75 ** np.arange(40), scores.sum(axis=1) + 0.01 * rng.normal(size=200)
    assert xmsa.pls(x, y, standardize=False, folds=3).n_components > 32
    with pytest.warns(xmsa.StatisticalWarning, match="5, is the largest of those tried"):
        xmsa.pls(x, y, standardize=False, folds=3, max_components=5)


def test_folds_that_would_each_hold_one_period_are_shuffled():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=60), np.eye(3)[np.arange(60) % 3, 1:]]
    y = x @ [1, 2, -3] + 0.1 * rng.normal(size=60)
    fit = xmsa.pls(x, y, folds=3)
    assert fit.path.press.min() < 2 * fit.rss < 2
    with pytest.warns(xmsa.StatisticalWarning) as caught:
        xmsa.pls([(x, y)], folds=3)
    assert "repeats every 3 rows" in str(caught[0].message)


@pytest.mark.parametrize("m", [1, 2, 5])
def test_gradients(m):
    torch = pytest.importorskip("torch")
    x, y, w = sample(9, 3, m)
    inputs = [torch.tensor(a, requires_grad=True) for a in (x, y, w + 0.7)]

    def outputs(x, y, w):
        fit = xmsa.pls(x, y, 2, weights=w, standardize=m != 2)
        return fit.params, fit.vip, fit.x_loadings, fit.y_loadings, fit.transform(x), fit.r2

    assert torch.autograd.gradcheck(outputs, inputs, fast_mode=True)


@pytest.mark.filterwarnings("ignore:The best")
@pytest.mark.parametrize("method", ["ridge", "pcr", "pls"])
def test_formulas_and_categories(method):
    pd = pytest.importorskip("pandas")
    x, y, _ = sample(30, 2, 1)
    kind = np.array(list("pqr"))[np.arange(30) % 3]
    frame = pd.DataFrame({"u": x[:, 0], "kind": kind, "y": y[:, 0]})
    design, fit = np.c_[x[:, 0], kind == "q", kind == "r"], getattr(xmsa, method)
    expected = fit(design[1:], y[1:, 0]).predict(design)
    frame.loc[0, "y"] = np.nan
    for found in (fit("y ~ u + kind", data=frame, missing="drop"), fit(frame, "y", missing="drop")):
        np.testing.assert_allclose(found.predict(frame), expected)
        assert (found.n_dropped, len(found.to_frame())) == (1, 4)
    with pytest.raises(xmsa.InputError, match="missing='drop'"):
        fit(frame, "y")
    if method != "ridge":
        with pytest.raises(xmsa.InputError, match="need an intercept"):
            fit("y ~ 0 + u", data=frame[1:])


def test_the_estimator_and_the_plots():
    estimators, plot = pytest.importorskip("xmsa.estimators"), pytest.importorskip("xmsa.plot")
    from matplotlib.figure import Figure

    x, y, _ = sample(50, 70, 1)
    fit = xmsa.pls(x, y[:, 0], rule="one-se", folds=4)
    model = estimators.PLS(rule="one-se", folds=4).fit(x, y[:, 0])
    np.testing.assert_allclose(model.transform(x), fit.transform(x))
    parts = estimators.PLS(fit.n_components).partial_fit(x[:20], y[:20, 0]).partial_fit(x[20:], y[20:, 0])
    np.testing.assert_allclose(parts.vip_, fit.vip)

    band = plot.pls_path(fit, "error", ax=Figure().subplots()).collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(band[:, 1].max(), np.sqrt((fit.path.press + fit.path.press_stderr).max() / 50))
    np.testing.assert_allclose(plot.vip(fit, ax=Figure().subplots()).lines[0].get_ydata(), fit.vip)
    bars = plot.vip(fit, max_variables=5, ax=Figure().subplots()).patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], np.sort(fit.vip)[:-6:-1])
