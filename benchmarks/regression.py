"""Least squares, ridge and PCR beside PyTorch, NumPy, scikit-learn and statsmodels."""

import functools
import warnings

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xmsa

from .harness import Case, Contest, run

NARROW, BROAD, EMBEDDINGS, WIDE = (2_000_000, 20), (500_000, 128), (50_000, 768), (200, 20_000)
USUAL, TINY = (200_000, 40), (100, 5)


@functools.lru_cache(maxsize=1)
def _table(n, p):
    """Columns with a common factor and unequal means, and a noisy response."""
    generator = np.random.default_rng(n + p)
    x = generator.random((n, p))
    x *= 3.5
    x += 0.5 * generator.standard_normal((n, 1))
    x += generator.uniform(-5, 5, p)
    return x, 3 + x @ generator.standard_normal(p) + generator.standard_normal(n)


def table(shape, kind=""):
    x, y = _table(*shape)
    if kind == "float32":
        return x.astype(np.float32), y.astype(np.float32)
    if kind == "Fortran order":
        return np.asfortranarray(x), y
    if kind == "nearly exact":
        return x, x @ np.arange(x.shape[1]) + 1e-3 * y
    if kind == "8 responses":
        return x, y[:, None] + x[:, :8] ** 2
    if kind in ("ill-conditioned", "rank-deficient"):
        x = x.copy()
        x[:, -1] = x[:, 0] + x[:, 1] + (1e-5 * x[:, -1] if kind == "ill-conditioned" else 0)
    return x, y


def silent(function, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*args, **options)


def same_predictions(x):
    def check(ours, theirs):
        rtol = 1e-7 if x.dtype == np.float64 else 1e-2
        expected = theirs.predict(x[:200])
        actual = ours.to("numpy").predict(x[:200])
        np.testing.assert_allclose(actual, expected, atol=rtol * np.abs(expected).max())

    return check


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


def statsmodels_fit(x, y):
    import statsmodels.api as sm

    return sm.OLS(y, sm.add_constant(x)).fit()


def normal_equations(design, y):
    """Coefficients and standard errors, with no check of the input or of the condition."""
    inverse = np.linalg.inv(design.T @ design)
    coef = inverse @ (design.T @ y)
    variance = np.sum((y - design @ coef) ** 2, axis=0) / (len(y) - len(coef))
    return coef, np.sqrt(np.multiply.outer(np.diag(inverse), variance))


def with_errors(fit):
    assert fit.stderr is not None  # Computed on demand, so it must be asked for to be timed.
    return fit


def ols(shape, kind="", **options):
    x, y = table(shape, kind)
    ones = np.concatenate([np.ones_like(x[:, :1]), x], axis=1)
    a, b = torch.from_numpy(ones), torch.from_numpy(y.reshape(len(y), -1))
    peers = {"scikit-learn": lambda: LinearRegression(tol=1e-12).fit(x, y)}
    if kind != "rank-deficient":
        peers["torch gels"] = lambda: torch.linalg.lstsq(a, b, driver="gels")
    if kind not in ("rank-deficient", "ill-conditioned") and len(x) > x.shape[1]:
        peers["Ridge(alpha=0)"] = lambda: Ridge(0).fit(x, y)
        peers["NumPy normal equations"] = lambda: normal_equations(ones, y)
    data = (torch.from_numpy(x), torch.from_numpy(y)) if kind == "torch" else (x, y)
    if kind == "batches":
        data = (list(zip(np.array_split(x, 20), np.array_split(y, 20), strict=True)),)
    return Contest(lambda: with_errors(silent(xmsa.ols, *data, **options)), peers, same_predictions(x))


def ols_errors(shape):
    x, y = table(shape)
    return Contest(lambda: xmsa.ols(x, y).stderr, {"statsmodels": lambda: statsmodels_fit(x, y).bse}, close)


def lstsq(shape):
    x, y = table(shape)
    a, b = torch.from_numpy(x), torch.from_numpy(y[:, None])
    peers = {
        "NumPy": lambda: np.linalg.lstsq(x, y)[0],
        "torch gels": lambda: torch.linalg.lstsq(a, b, driver="gels"),
    }
    return Contest(lambda: xmsa.lstsq(x, y).solution, peers, close)


def ridge(shape, kind=""):
    x, y = table(shape, kind)
    return Contest(lambda: xmsa.ridge(x, y), {"scikit-learn": lambda: Ridge().fit(x, y)}, same_predictions(x))


def ridge_path(shape):
    x, y = table(shape)
    alphas = np.logspace(-2, 5, 30)

    def check(ours, _):  # RidgeCV chooses by leave-one-out, so its alpha may differ.
        same_predictions(x)(ours, Ridge(ours.alpha).fit(x, y))

    return Contest(lambda: xmsa.ridge(x, y, alphas), {"RidgeCV": lambda: RidgeCV(alphas).fit(x, y)}, check)


def pipeline(count):
    return make_pipeline(StandardScaler(), PCA(count), LinearRegression())


def pcr(shape, kind=""):
    x, y = table(shape, kind)
    return Contest(
        lambda: xmsa.pcr(x, y, 0.85), {"scikit-learn": lambda: pipeline(0.85).fit(x, y)}, same_predictions(x)
    )


def pcr_cv(shape):
    x, y = table(shape)
    rows = np.arange(len(x))
    splits = [(rows[rows % 5 != k], rows[rows % 5 == k]) for k in range(5)]
    counts = {"pca__n_components": range(1, x.shape[1] + 1)}
    search = GridSearchCV(pipeline(1), counts, cv=splits, scoring="neg_mean_squared_error")
    peers = {"GridSearchCV": lambda: search.fit(x, y)}
    return Contest(lambda: xmsa.pcr(x, y, "cv", folds=5), peers, same_predictions(x))


def predict(shape):
    x, y = table(shape)
    ours, theirs = xmsa.ols(x, y), LinearRegression().fit(x[:5000], y[:5000])
    theirs.coef_, theirs.intercept_ = ours.coef, ours.intercept
    return Contest(lambda: ours.predict(x), {"scikit-learn": lambda: theirs.predict(x)}, close)


def method(name):
    x, y = table(USUAL)
    ours, theirs = xmsa.ols(x, y), statsmodels_fit(x, y)
    ours_call, their_call = {
        "diagnostics": (
            lambda: ours.diagnostics(x, y).cooks_distance,
            lambda: theirs.get_influence().cooks_distance[0],
        ),
        "robust": (lambda: ours.robust(x, y).stderr, lambda: theirs.model.fit(cov_type="HC3").bse),
        "prediction_interval": (
            lambda: ours.prediction_interval(x),
            lambda: theirs.get_prediction().conf_int(obs=True),
        ),
        "summary": (ours.summary, lambda: str(theirs.summary())),
    }[name]
    return Contest(ours_call, {"statsmodels": their_call}, None if name == "summary" else close)


def relative_error():
    true = table(NARROW)[1]
    predicted = np.round(true)
    peers = {"NumPy": lambda: np.abs(predicted - true).sum() / np.abs(true).sum()}
    return Contest(lambda: xmsa.relative_l1_error(true, predicted), peers, close)


def case(name, build, shape, kind="", alike=True):
    label = f"{name} {shape[0]:,} x {shape[1]:,}" + (f", {kind}" if kind else "")
    return Case(label, functools.partial(build, shape, *[kind] * bool(kind)), alike)


def headline(shape):
    return [
        case("ols", ols, shape),
        case("ridge", ridge, shape),
        case("pcr", pcr, shape),
        case("predict", predict, shape),
    ]


def trio(shape):
    return [case(build.__name__, build, shape) for build in (ols, ridge, pcr)]


KINDS = ["float32", "Fortran order", "torch", "batches", "8 responses", "nearly exact"]
CASES = [
    *headline(NARROW),
    Case("relative_l1_error 2,000,000", relative_error),
    *headline(BROAD),
    *trio(EMBEDDINGS),
    *trio(WIDE),
    case("lstsq", lstsq, WIDE),
    case("ridge path", ridge_path, WIDE, alike=False),
    *trio(USUAL),
    case("ols against statsmodels", ols_errors, USUAL, alike=False),
    *[case("ols", ols, USUAL, kind) for kind in [*KINDS, "ill-conditioned", "rank-deficient"]],
    case("ols solver='qr'", functools.partial(ols, solver="qr"), USUAL),
    case("lstsq", lstsq, USUAL),
    *[case("ridge", ridge, USUAL, kind) for kind in ("float32", "rank-deficient")],
    case("ridge path", ridge_path, USUAL, alike=False),
    case("pcr", pcr, USUAL, "rank-deficient"),
    *[
        Case(f"Regression.{name} 200,000 x 40", functools.partial(method, name))
        for name in ("diagnostics", "robust", "prediction_interval", "summary")
    ],
    case("pcr by cross-validation", pcr_cv, (20_000, 20), alike=False),
    *trio((3000, 1000)),
    case("lstsq", lstsq, (1000, 1000)),
    *trio(TINY),
    case("lstsq", lstsq, TINY),
]

if __name__ == "__main__":
    run(CASES)
