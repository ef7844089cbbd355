"""Stepwise selection against R's step, and against refitting every candidate."""

import json
from pathlib import Path

import numpy as np
import pytest

import xmsa
from tests.hard_tables import in_turn

R = json.loads(Path(__file__).with_name("answers_shrinkage.json").read_text("ascii"))


def sample(n=60, p=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 3
    return x, x[:, [1, 4, 5]] @ [1, -1, 0.3] + rng.normal(size=n)


def by_refitting(x, y, penalty, direction, intercept=True):
    def score(columns):
        a = np.c_[np.ones((len(x), int(intercept))), x[:, sorted(columns)]]
        return len(x) * np.log(np.sum((y - a @ np.linalg.lstsq(a, y)[0]) ** 2)) + penalty * len(columns)

    everything = set(range(x.shape[1]))
    chosen = set() if direction == "forward" else everything
    while True:
        moves = {"both": everything, "backward": chosen, "forward": everything - chosen}[direction]
        best = min([chosen, *(chosen ^ {j} for j in moves)], key=score)
        if best == chosen:
            return tuple(sorted(chosen))
        chosen = best


@pytest.mark.parametrize("case", R["stepwise"], ids=lambda case: f"{case['criterion']}-{case['direction']}")
def test_agrees_with_r(case):
    frame = pytest.importorskip("pandas").DataFrame(R["table"])
    options = {"criterion": case["criterion"], "direction": case["direction"]}
    fit = xmsa.stepwise(case["formula"], data=frame, weights="w" if case["weighted"] else None, **options)

    def spelled(step):
        return step[0], sorted(step[2:].replace(" ", "").split(":"))

    assert list(map(spelled, fit.path.steps[1:])) == list(map(spelled, case["steps"]))
    assert list(fit.path.df_resid) == case["df_resid"]
    np.testing.assert_allclose(fit.path.rss, case["rss"], rtol=1e-10)
    np.testing.assert_allclose(
        [fit.path.values[-1], getattr(fit, case["criterion"])], case["value"], rtol=1e-10
    )
    np.testing.assert_allclose(fit.predict(frame[:6]), case["fitted"], rtol=1e-9)


@pytest.mark.parametrize("direction", ["both", "backward", "forward"])
def test_the_steps_are_those_of_refitting(direction):
    for seed in range(8):
        x, y = sample(25, seed=seed)
        criterion, penalty = ("aic", 2) if seed % 2 else ("bic", np.log(25))
        fit = xmsa.stepwise(x, y, criterion, direction, intercept=seed < 6)
        assert fit.selected == by_refitting(x, y, penalty, direction, seed < 6)
        np.testing.assert_allclose(fit.path.values[-1], getattr(fit, criterion))


def test_every_source_gives_a_regression_that_takes_the_full_table(backend):
    x, y = sample()
    chosen = by_refitting(x, y, 2, "both")
    expected = xmsa.ols(x[:, chosen], y)
    x_, y_ = backend.array(x), backend.array(y)
    sources = [
        (x_, y_),
        ([(x_[:9, :], y_[:9]), (x_[9:, :], y_[9:])],),
        (xmsa.moments(backend.array(np.c_[x, y])),),
    ]
    tolerances = {"rtol": backend.pick(1e-9, 1e-4), "atol": backend.pick(0, 1e-4)}
    for source in in_turn(backend, sources):
        fit = xmsa.stepwise(*source)
        assert fit.columns == chosen
        backend.assert_close(fit.stderr, expected.stderr, **tolerances)
        backend.assert_close(fit.path.rss[-1:], [expected.rss], **tolerances)
        for rows in (x_, x.tolist(), backend.array(x[:, chosen])):
            np.testing.assert_allclose(
                backend.host(fit.predict(rows)), expected.predict(x[:, chosen]), **tolerances
            )
    backend.assert_close(
        fit.prediction_interval(x_), expected.prediction_interval(x[:, chosen]), **tolerances
    )
    backend.assert_close(
        fit.diagnostics(x_, y_).leverage, expected.diagnostics(x[:, chosen], y).leverage, **tolerances
    )
    backend.assert_close(fit.robust(x_, y_).stderr, expected.robust(x[:, chosen], y).stderr, **tolerances)
    assert f"x{chosen[-1]} " in fit.summary().tables[0].text()


def test_frames_and_dask_arrays_are_predicted():
    da, pd = pytest.importorskip("dask.array"), pytest.importorskip("pandas")
    x, y = sample()
    frame = pd.DataFrame(x, columns=list("abcdefgh"))
    plain, named = xmsa.stepwise(da.from_array(x, chunks=(25, 8)), y), xmsa.stepwise(frame, y)
    assert named.columns == tuple(frame.columns[list(plain.columns)])
    for found in (
        plain.predict(da.from_array(x, chunks=(25, 8))).compute(),
        plain.predict(frame),
        named.predict(x),
        named.predict(frame[list(named.columns[::-1])]),
    ):
        np.testing.assert_allclose(found, plain.predict(x))
    assert named.to_frame().index.tolist() == ["Intercept", *named.columns]
    assert named.path.to_frame().index[0] == "Start"


def test_a_vector_is_one_row_of_the_full_table():
    pd = pytest.importorskip("pandas")
    x = sample(p=6)[0]
    y = x[:, 2] + 0.01 * np.cos(np.arange(60))
    frame = pd.DataFrame(x, columns=list("abcdef"))
    plain, named = xmsa.stepwise(x, y, "bic"), xmsa.stepwise(frame, y, "bic")
    assert plain.columns == (2,)
    for found in (plain.predict(x[0]), plain.predict(frame.iloc[0]), named.predict(frame.iloc[0, ::-1])):
        np.testing.assert_allclose(found, plain.predict(x)[:1], strict=True)


def test_nothing_may_be_left_but_the_intercept(backend):
    x, y = np.c_[np.arange(40) // 20, np.arange(40) // 10], 3 + np.tile([1, -1, -1, 1, 0], 8)
    x_, y_ = backend.array(x), backend.array(y)
    fit = xmsa.stepwise(x_, y_)
    assert fit.columns == ()
    backend.assert_close(fit.predict(x_), np.full(40, 3))
    backend.assert_close(fit.stderr, [y.std(ddof=1) / 40**0.5])
    backend.assert_close(fit.diagnostics(x_, y_).leverage, np.full(40, 1 / 40))
    assert "Intercept" in fit.summary()


@pytest.mark.parametrize("direction", ["both", "forward"])
def test_redundant_columns_go_and_rounding_chooses_nothing(backend, direction):
    x, _ = sample()
    x = np.c_[x, np.full(60, 0.1), x[:, 1]]
    fit = xmsa.stepwise(backend.array(x), backend.array(2 * x[:, 1] - x[:, 4]), direction=direction)
    assert fit.columns == (1, 4)


def test_units_and_near_collinearity_change_nothing(backend64):
    x, y = sample()
    x[:, 4] = x[:, 1] + 1e-6 * x[:, 4]
    chosen = by_refitting(x, y, 2, "both")
    units = 10.0 ** np.array([-150, 8, 0, 150, -8, 3, 0, 0])
    fit = xmsa.stepwise(backend64.array(x * units), backend64.array(y))
    assert fit.columns == chosen
    expected = np.linalg.lstsq(x[:, chosen] - x[:, chosen].mean(axis=0), y - y.mean())[0]
    backend64.assert_close(fit.coef, expected / units[list(chosen)], rtol=1e-7)


def test_all_models_use_the_rows_that_the_full_one_can():
    x, y = sample()
    x[3, 0] = np.nan
    fit = xmsa.stepwise(x, y, "bic", missing="drop")
    assert (fit.n, fit.dropped.tolist()) == (59, [3])
    assert fit.selected == by_refitting(np.delete(x, 3, axis=0), np.delete(y, 3), np.log(59), "both")
    assert np.isfinite(fit.predict(x)).all()


def test_what_cannot_be_judged_is_refused():
    x, y = sample()
    with pytest.raises(xmsa.InputError, match="fits exactly"):
        xmsa.stepwise(x[:7], y[:7])
    with pytest.raises(xmsa.InputError, match="one response"):
        xmsa.stepwise(x, np.c_[y, y])
    with pytest.raises(xmsa.InputError, match="Unknown criterion"):
        xmsa.stepwise(x, y, "cp")
    with pytest.raises(xmsa.InputError, match="number of observations"):
        xmsa.stepwise(xmsa.Moments.from_matrix(np.cov(x.T)))


def test_the_estimator_and_the_plot():
    estimators, plot = pytest.importorskip("xmsa.estimators"), pytest.importorskip("xmsa.plot")
    from matplotlib.figure import Figure

    x, y = sample()
    fit = xmsa.stepwise(x, y, "bic")
    model = estimators.StepwiseRegression("bic").fit(x[:30], y[:30]).partial_fit(x[30:], y[30:])
    assert tuple(np.flatnonzero(model.support_)) == fit.selected
    np.testing.assert_allclose(x @ model.coef_ + model.intercept_, fit.predict(x))
    ax = plot.stepwise_path(fit, ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[0].get_ydata(), fit.path.values)
