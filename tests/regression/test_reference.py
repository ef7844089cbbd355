"""Regression against R, a textbook and NIST's certified values."""

import numpy as np
import pytest

import xmsa

SOLVERS = ["auto", "normal", "qr", "svd"]


@pytest.fixture(scope="module")
def boston(reference):
    table = reference.table("boston/housing.data")
    return table[:, :13], table[:, 13], reference.expected("boston")


@pytest.fixture(scope="module")
def hald(reference):
    table = reference.table("hald/cement.csv")
    return table[:, :4], table[:, 4], reference.expected("hald")


def checker(backend, float64=1e-8, float32=2e-3):
    def check(actual, expected):
        # float32 data differ from R's, which matters most to the entries nearest zero.
        expected = np.array(expected, dtype=float)
        atol = backend.pick(0, 2e-6 * np.nanmax(np.abs(expected)) + 1e-37)
        backend.assert_close(actual, expected, rtol=backend.pick(float64, float32), atol=atol)

    return check


def check_model(check, fit, expected):
    names = {"se": "stderr", "t": "tvalues", "p": "pvalues", "adj_r2": "adjusted_r2", "f": "fvalue"}
    for key in ("se", "t", "p", "sigma", "rss", "r2", "adj_r2", "f", "loglik", "aic", "bic"):
        check(getattr(fit, names.get(key, key)), expected[key])
    check(fit.f_pvalue, expected["f_p"])
    check(
        fit.conf_int(), [[np.nan] * 2 if None in (row or [None]) else row for row in expected["confint_95"]]
    )
    assert (fit.rank, fit.df_model, fit.df_resid) == (expected["rank"], *expected["f_df"])


@pytest.mark.parametrize("solver", SOLVERS)
def test_boston_held_out_error(backend, boston, solver):
    x, y, expected = backend.array(boston[0]), backend.array(boston[1]), boston[2]["document_experiment"]
    fit, check = xmsa.ols(x[:400, :], y[:400], solver=solver), checker(backend)
    check(fit.params, expected["coef"])
    check(fit.predict(x[400:, :]), expected["test_predictions"])
    check(fit.prediction_interval(x[400:, :]), expected["test_prediction_95"])
    check(xmsa.relative_l1_error(y[400:], fit.predict(x[400:, :])), expected["relative_l1_error"])
    check(xmsa.relative_l1_error(y[:400], fit.predict(x[:400, :])), expected["train_relative_l1_error"])


@pytest.mark.parametrize("model", ["ols", "weighted"])
def test_boston_inference_and_diagnostics(backend, boston, model):
    x, y, expected = backend.array(boston[0]), backend.array(boston[1]), boston[2][model]
    weights = 1 / x[:, 12] if model == "weighted" else None
    fit, check = xmsa.ols(x, y, weights=weights), checker(backend)
    check_model(check, fit, expected)
    check(fit.params, expected["coef"])
    check(fit.cov_params, expected["vcov"])
    check(fit.vif, expected["vif"])
    check(fit.confidence_interval(x[:10, :]), np.array(expected["confidence_95_first10"])[:, 1:])
    bounds = fit.prediction_interval(x[:10, :], weights=None if weights is None else weights[:10])
    check(bounds, np.array(expected["prediction_95_first10"])[:, 1:])
    rows = fit.diagnostics(x, y, weights=weights)
    check(rows.fitted, expected["fitted"])
    check(rows.leverage, expected["hat"])
    check(rows.standardized_residuals, expected["rstandard"])
    check(rows.studentized_residuals, expected["rstudent"])
    check(rows.cooks_distance, expected["cooks_distance"])
    for kind, errors in expected["hc_se"].items():
        check(fit.robust(x, y, kind, weights=weights).stderr, errors)
    check(fit.robust(x, y, weights=weights).cov_params, expected["hc3_cov"])


@pytest.mark.parametrize("solver", SOLVERS)
def test_boston_with_a_redundant_column(backend, boston, solver):
    table, expected = np.c_[boston[0], boston[0][:, 8] + boston[0][:, 9]], boston[2]["rank_deficient"]
    x, y, check = backend.array(table), backend.array(boston[1]), checker(backend)
    with pytest.warns(xmsa.StatisticalWarning, match=r"rank 14, not 15: column\(s\) 13 "):
        fit = xmsa.ols(x, y, solver=solver)
    check_model(check, fit, expected)
    check(fit.params, [*expected["coef"][:14], 0])
    check(fit.predict(x), expected["fitted"])

    with pytest.warns(xmsa.StatisticalWarning, match=r"column\(s\) 8, 9, 13 "):
        shortest = xmsa.ols(x, y, solver=solver, min_norm=True)
    check(shortest.coef, expected["slopes_min_norm_centred"])
    check(shortest.predict(x), expected["fitted"])
    check(shortest.stderr, [None if j in (9, 10) else error for j, error in enumerate(expected["se"])])
    plain = xmsa.lstsq(backend.array(np.c_[np.ones(506), table]), y, solver=solver)
    assert plain.rank == 14
    check(plain.solution, expected["coef_min_norm"])
    check(plain.residuals, expected["rss"])


def test_hald_least_squares(backend, hald):
    fit, expected = xmsa.ols(backend.array(hald[0]), backend.array(hald[1])), hald[2]["r"]["ols"]
    check = checker(backend, 1e-10)
    for key, name in {"coef": "params", "se": "stderr", "p": "pvalues"}.items():
        check(getattr(fit, name), expected[key])
    for name in ("sigma", "r2", "vif"):
        check(getattr(fit, name), expected[name])


def test_hald_published_three_components(backend, hald):
    fit = xmsa.pcr(backend.array(hald[0]), backend.array(hald[1]), 3)
    backend.assert_close(fit.params, hald[2]["published"]["pcr3_coef"], rtol=0, atol=1e-4)
    backend.assert_close(fit.pca.eigenvalues, hald[2]["published"]["eigenvalues"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("standardize", [True, False])
def test_hald_components_and_leave_one_out(backend, hald, standardize):
    x, y, check = backend.array(hald[0]), backend.array(hald[1]), checker(backend, 1e-10)
    expected = hald[2]["r"]["pcr_scaled" if standardize else "pcr_unscaled"]
    fits = list(expected["by_ncomp"].values())
    chosen = xmsa.pcr(x, y, "cv", standardize=standardize, folds="loo")
    assert chosen.n_components == 3
    check(chosen.params, fits[2]["coef_original_units"])
    check(chosen.path.press, [fit["loo_press"] for fit in fits])
    check(chosen.path.rss, [fit["rss"] for fit in fits])
    check(chosen.path.coef, [fit["coef_original_units"][1:] for fit in fits])
    check(chosen.path.intercept, [fit["coef_original_units"][0] for fit in fits])
    check(chosen.path.explained_ratio, np.cumsum(expected["explained_x_percent"]) / 100)
    for count, fit in enumerate(fits, 1):
        check(xmsa.pcr(x, y, count, standardize=standardize).predict(x), fit["fitted"])


def test_hald_ridge_path(backend, hald):
    x, y, expected = backend.array(hald[0]), backend.array(hald[1]), hald[2]["r"]["ridge"]
    params, check = np.array(expected["coef_original_units"]), checker(backend, 1e-10)
    fit = xmsa.ridge(x, y, expected["lambda"], standardize=True)
    check(fit.path.coef, params[:, 1:])
    check(fit.path.intercept, params[:, 0])
    # MASS leaves the intercept out of the count of parameters, and the factor n out of the criterion.
    check(fit.path.gcv * (12 - fit.path.df) ** 2 / 13 / (13 - fit.path.df) ** 2, expected["gcv"])
    assert fit.alpha == expected["lambda"][np.argmin(expected["gcv"])]
    for alpha, row in zip(expected["lambda"], params, strict=True):
        check(xmsa.ridge(x, y, alpha, standardize=True).params, row)


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


def nist(reference, name):
    certified = reference.expected("nist_strd")["certified"][name]
    table = reference.table(f"nist_strd/{name}.csv")
    degree = certified.get("polynomial_degree")
    return (table[:, 1:] ** np.arange(1, degree + 1) if degree else table[:, 1:]), table[:, 0], certified


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_digits(backend64, reference, name):
    x, y, certified = nist(reference, name)
    rtol = 1e-7 if name == "Filip" else 1e-12
    for solver in ("auto", "qr", "svd"):
        fit = xmsa.ols(
            backend64.array(x), backend64.array(y), intercept=certified["intercept"], solver=solver
        )
        backend64.assert_close(fit.params, certified["coef"], rtol=rtol)
    fit = xmsa.ols(backend64.array(x), backend64.array(y), intercept=certified["intercept"])
    ones = np.c_[np.ones(len(x)), x] if certified["intercept"] else x
    solution = xmsa.lstsq(backend64.array(ones), backend64.array(y)).solution
    backend64.assert_close(solution, certified["coef"], rtol=rtol)

    rtol, table = max(rtol, 1e-11), certified["anova"]
    backend64.assert_close(fit.r2, certified["r2"], rtol=rtol)
    # Wampler2's exact fit is no longer exact once its decimals are rounded to binary.
    atol = 1e-14 if name == "Wampler2" else 0
    backend64.assert_close(fit.stderr, certified["se"], rtol=rtol, atol=atol)
    backend64.assert_close(fit.sigma, certified["residual_sd"], rtol=rtol, atol=atol)
    squares = [table["ss_regression"], table["ss_residual"]]
    backend64.assert_close(fit.anova().sum_squares, [*squares, sum(squares)], rtol=rtol, atol=atol**2)
    if name != "Wampler2":
        backend64.assert_close(fit.fvalue, float(table["f"]), rtol=rtol)


def test_filip_in_one_pass_and_from_moments(backend64, reference):
    x, y, certified = nist(reference, "Filip")
    batches = [(backend64.array(x[i : i + 9]), backend64.array(y[i : i + 9])) for i in range(0, 82, 9)]
    backend64.assert_close(xmsa.ols(iter(batches)).params, certified["coef"], rtol=1e-6)
    backend64.assert_close(
        xmsa.ols(xmsa.moments(backend64.array(np.c_[x, y]))).params, certified["coef"], rtol=1e-6
    )
    with pytest.warns(xmsa.StatisticalWarning, match="too nearly collinear for solver='normal'"):
        fit = xmsa.ols(backend64.array(x), backend64.array(y), solver="normal")
    backend64.assert_close(fit.params, certified["coef"], rtol=1e-7)
