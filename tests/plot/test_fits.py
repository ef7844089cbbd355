"""The plots of components, rankings and regressions show the numbers that they were given."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from scipy import stats

import xmsa
from xmsa import plot
from xmsa.plot._style import GREY

RNG = np.random.default_rng(1)
X = (RNG.normal(size=(40, 2)) @ RNG.normal(size=(2, 6)) + 0.6 * RNG.normal(size=(40, 6))) * np.arange(1, 7)
Y = X @ RNG.normal(size=6) + 3 * RNG.normal(size=40)
FRAME = pd.DataFrame(X, [f"r{i}" for i in range(40)], list("abcdef"))


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize(
    "fit", [xmsa.pca(X, 2, standardize=True), xmsa.factor(X, 2, method="principal")], ids=["pca", "factor"]
)
def test_scree_against_simulated_noise(ax, fit):
    everything, kept, chance = (line.get_ydata() for line in plot.scree(fit, ax=ax).lines)
    values = np.linalg.eigvalsh(np.corrcoef(X.T))[::-1]
    np.testing.assert_allclose(everything, values)
    np.testing.assert_allclose(kept, values[:2])
    noise = np.random.default_rng(2).normal(size=(500, 6, 40))
    simulated = np.percentile([np.linalg.eigvalsh(np.corrcoef(z))[::-1] for z in noise], 95, axis=0)
    np.testing.assert_allclose(chance, simulated, rtol=0.06)


def test_scree_keeps_the_fits_thresholds_or_falls_back_on_kaiser():
    fit = xmsa.pca(X, "parallel", standardize=True, seed=5)
    np.testing.assert_array_equal(plot.scree(fit).lines[2].get_ydata(), fit.thresholds)
    ax = plot.scree(xmsa.pca(xmsa.Moments.from_matrix(np.corrcoef(X.T))))
    np.testing.assert_allclose(ax.lines[2].get_ydata(), 1)
    assert texts(ax.get_legend().get_texts())[1] == "Mean eigenvalue (Kaiser)"


@pytest.mark.parametrize("whiten", [False, True, "zca"])
def test_biplot_has_scores_and_correlations(ax, whiten):
    scores = xmsa.pca(X).transform(X)[:, [2, 0]]
    plot.biplot(xmsa.pca(FRAME, whiten=whiten), FRAME[list("fedcba")], components=(2, 0), ax=ax)
    points, arrows = ax.collections
    np.testing.assert_allclose(points.get_offsets(), scores, atol=1e-9)
    radii = np.array([ax.patches[0].width, ax.patches[0].height]) / 2
    np.testing.assert_allclose(np.c_[arrows.U, arrows.V] / radii, np.corrcoef(X.T, scores.T)[:6, 6:])
    assert ax.get_aspect() == pytest.approx(radii[0] / radii[1])
    assert sorted(texts(ax.texts)) == sorted([*FRAME.columns, *FRAME.index])


def test_biplot_labels_do_not_collide():
    from matplotlib.text import Text

    ax = plot.biplot(xmsa.pca(FRAME, standardize=True), FRAME)
    ax.figure.canvas.draw()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == 46
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_biplot_has_the_dendrograms_colours():
    tree = xmsa.linkage(X)
    colours = plot.biplot(xmsa.pca(X), X, groups=tree.cut(12)).collections[0].get_facecolors()
    stems = plot.dendrogram(tree, 12).collections[-1]
    for line, colour in zip(stems.get_segments(), stems.get_colors(), strict=True):
        np.testing.assert_array_equal(colours[tree.leaf_order[round(line[0, 0])], :3], colour[:3])


@pytest.mark.parametrize(
    "fit",
    [xmsa.pca(FRAME, 3), xmsa.factor(FRAME, 2, method="principal", rotation="promax")],
    ids=["pca", "factor"],
)
def test_loadings_stay_with_their_variables(ax, fit):
    plot.loadings(fit, ax=ax)
    expected = fit.loadings[["abcdef".index(name) for name in texts(ax.get_yticklabels())]]
    np.testing.assert_array_equal(ax.images[0].get_array(), expected)
    written = [float(text.replace("−", "-")) for text in texts(ax.texts)]
    np.testing.assert_allclose(written, expected.ravel(), atol=0.005)


def test_wide_fits_say_what_is_left_out():
    x = np.random.default_rng(3).normal(size=(45, 80))
    fit = xmsa.pca(x)
    assert "The first 30 of 80" in texts(plot.scree(fit).texts)
    assert "The strongest 15 of 80 variables" in texts(plot.biplot(fit, x).texts)
    assert "The strongest 50 of 80 variables" in texts(plot.loadings(fit).texts)
    assert "71 more" in texts(plot.pcr_path(xmsa.pcr(x, x[:, 0], 5)).get_legend().get_texts())


@pytest.mark.filterwarnings("ignore:The sign of PC3, PC4 is fragile")
def test_ranking_of_the_regions(reference, ax):
    order = np.random.default_rng(0).permutation(30)
    names = reference.expected("gj")["regions_en"]
    plot.ranking(xmsa.composite(reference.table("gj/gj.txt")[order], 4), labels=np.array(names)[order], ax=ax)
    assert texts(ax.get_yticklabels()) == names
    assert ax.patches[0].get_width() == pytest.approx(8.6043, abs=1e-4)
    assert ax.yaxis_inverted()


def test_a_long_ranking_shows_both_ends(ax):
    result = xmsa.composite(FRAME, 1, bootstrap=20)
    plot.ranking(result, max_rows=5, ax=ax)
    assert texts(ax.get_yticklabels()) == [*result.ranking[:3], "35 more", *result.ranking[-2:]]
    bars = [(bar.get_center()[1], bar.get_width()) for bar in ax.patches]
    np.testing.assert_allclose(
        bars, np.c_[[0, 1, 2, 4, 5], np.sort(result.scores)[[-1, -2, -3, 1, 0]]], atol=1e-12
    )
    low, high = result.rank_intervals[result.order[-1]]
    assert texts(ax.child_axes[0].get_yticklabels())[-1] == f"40 ({low}–{high})"


@pytest.mark.parametrize("kind", ["residuals", "observed", "qq", "scale", "leverage", "cooks"])
def test_diagnostics_against_the_hat_matrix(ax, kind):
    design = np.c_[np.ones(40), X]
    hat = design @ np.linalg.pinv(design)
    fitted, h = hat @ Y, np.diag(hat)
    r = (Y - fitted) / np.sqrt(np.sum((Y - fitted) ** 2) / 33 * (1 - h))
    cooks = r**2 * h / (7 * (1 - h))
    across, up, salience = {
        "residuals": (fitted, Y - fitted, Y - fitted),
        "observed": (fitted, Y, Y - fitted),
        "qq": (stats.norm.ppf((np.arange(40) + 0.5) / 40), np.sort(r), r),
        "scale": (fitted, np.abs(r) ** 0.5, r),
        "leverage": (h, r, cooks),
        "cooks": (np.arange(40), cooks, cooks),
    }[kind]
    plot.diagnostics(xmsa.ols(FRAME, Y), FRAME, Y, kind, ax=ax)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.c_[across, up])
    assert set(texts(ax.texts)) == set(FRAME.index[np.argsort(np.abs(salience))[-3:]])


def test_cooks_contours(ax):
    x = np.r_[X, 9 * X[:1, ::-1]]
    y = np.r_[Y, 0]
    plot.diagnostics(xmsa.ols(x, y), x, y, "leverage", ax=ax)
    for line, distance in zip(ax.lines[1:], [0.5, 0.5, 1, 1], strict=True):
        h, r = line.get_xydata()[:-1].T
        np.testing.assert_allclose(r**2 * h / (7 * (1 - h)), distance)


def test_the_trend_follows_a_bend(ax):
    x = np.linspace(-1, 1, 3000)[:, None]
    y = x[:, 0] + x[:, 0] ** 2
    fitted, trend = plot.diagnostics(xmsa.ols(x, y), x, y, ax=ax).lines[-1].get_xydata().T
    np.testing.assert_allclose(trend, (fitted - 1 / 3) ** 2 - 1 / 3, atol=0.05)
    assert ax.collections[0].get_rasterized()


def test_rows_without_a_standardized_residual_are_counted(ax):
    x, weights = np.c_[X, np.arange(40) == 0], np.r_[np.ones(38), 0, 0]
    plot.diagnostics(xmsa.ols(x, Y, weights=weights), x, Y, "qq", weights=weights, ax=ax)
    assert len(ax.collections[0].get_offsets()) == 37
    assert texts(ax.texts)[-1].endswith("not shown: 3")


def test_new_rows_and_responses_by_name(ax):
    y = pd.DataFrame({"u": Y, "v": -Y})
    fit = xmsa.ridge(X[:30], y[:30])
    plot.diagnostics(fit, X[30:], y[30:][["v", "u"]], "observed", response="v", ax=ax)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.c_[fit.predict(X[30:])[:, 1], -Y[30:]])


def test_ridge_path_against_the_normal_equations():
    alphas, z, v = [10, 0, 1000, 1], stats.zscore(X), stats.zscore(Y)
    fit = xmsa.ridge(X, Y, alphas, standardize=True)
    solvers = [np.linalg.solve(z.T @ z + alpha * np.eye(6), z.T) for alpha in sorted(alphas)]
    ax = plot.ridge_path(fit)
    np.testing.assert_allclose(
        [line.get_ydata() for line in ax.lines[:6]], np.transpose([s @ v for s in solvers])
    )
    assert ax.get_xlim()[0] <= 0
    assert ax.lines[-1].get_xdata()[0] == fit.alpha
    training, gcv, _ = plot.ridge_path(fit, "error").lines
    errors = np.array([np.std(v - z @ s @ v) * np.std(Y) for s in solvers])
    np.testing.assert_allclose(training.get_ydata(), errors)
    np.testing.assert_allclose(gcv.get_ydata(), errors * [40 / (39 - np.trace(z @ s)) for s in solvers])


def test_pcr_path_ends_at_least_squares():
    fit = xmsa.pcr(X, Y, "cv", folds="loo")
    slopes = np.linalg.lstsq(stats.zscore(X), stats.zscore(Y))[0]
    np.testing.assert_allclose([line.get_ydata()[-1] for line in plot.pcr_path(fit).lines[:6]], slopes)
    design = np.c_[np.ones(40), X]
    hat = design @ np.linalg.pinv(design)
    held_out = (Y - hat @ Y) / (1 - np.diag(hat))
    assert plot.pcr_path(fit, "error").lines[1].get_ydata()[-1] == pytest.approx(np.mean(held_out**2) ** 0.5)


def test_bad_input_is_named():
    fit, components = xmsa.ols(X, Y), xmsa.pca(X, 3)
    for call, error, message in [
        (lambda: plot.scree(X), TypeError, "fit must be the result of pca or factor"),
        (lambda: plot.biplot(xmsa.pca(X, 1), X), ValueError, "n_components=2"),
        (lambda: plot.biplot(components, X, components=(0, 3)), ValueError, "from 0 to 2"),
        (lambda: plot.biplot(components, X, components=(1, 1)), ValueError, "two different"),
        (lambda: plot.biplot(components, X, groups=[0, 1]), ValueError, "groups has 2 entries"),
        (lambda: plot.diagnostics(fit, X, Y[:5]), ValueError, "y has shape"),
        (lambda: plot.diagnostics(fit, X, Y, "hat"), ValueError, "Unknown kind"),
        (lambda: plot.diagnostics(fit, X, Y, response=1), ValueError, "response must be"),
        (lambda: plot.diagnostics(xmsa.ridge(X, Y), X, Y, "qq"), ValueError, "needs a fit from ols"),
        (lambda: plot.diagnostics(xmsa.ols(X[:7], Y[:7]), X[:7], Y[:7], "qq"), ValueError, "exact"),
        (lambda: plot.ridge_path(xmsa.ridge(X, Y)), ValueError, "alpha='gcv'"),
        (lambda: plot.pcr_path(fit), TypeError, "result of pcr"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_dendrogram_leaves_small_clusters_grey_and_names_the_others():
    tree = xmsa.linkage([[0], [1], [5], [7], [40]], "single")
    ax = plot.dendrogram(tree, 2, min_size=2, cluster_labels=["low", "high"])
    expected = [*(line.get_color() for line in ax.get_legend().get_lines()), GREY]
    assert set(map(tuple, ax.collections[-1].get_colors())) == set(map(to_rgba, expected))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["low", "high"]
