"""Principal components, composite scores and factor analysis beside scikit-learn and statsmodels."""

import functools

import numpy as np
import torch
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.multivariate.factor import Factor
from statsmodels.multivariate.factor_rotation import rotate_factors

import xmsa

from .harness import Case, Contest, run


@functools.lru_cache(1)
def table(n, p, k=8):
    """`k` factors with a simple structure, and noise."""
    generator = np.random.default_rng(n + p)
    pattern = 0.1 * generator.normal(size=(k, p))
    pattern[np.arange(p) % k, np.arange(p)] += generator.uniform(0.6, 1.4, p)
    x = generator.standard_normal((n, p))
    x += generator.standard_normal((n, k)) @ pattern
    x += generator.normal(size=p)
    return x


FORMS = {
    "": lambda x: x,
    ", float32": np.float32,
    ", Fortran": np.asfortranarray,
    ", torch": torch.from_numpy,
    ", mixed units": lambda x: x * np.geomspace(1e-4, 1e4, x.shape[1]),
}


def close(ours, theirs, tolerance=1e-6):
    np.testing.assert_allclose(np.asarray(ours), theirs, atol=tolerance * np.abs(theirs).max())


def fitting(data, k=None, standardize=False, form=""):
    x = FORMS[form](data())

    def peer():
        return PCA(k).fit(StandardScaler().fit_transform(x) if standardize else np.asarray(x))

    def by_eigh():
        return np.linalg.eigh((np.corrcoef if standardize else np.cov)(np.asarray(x).T))

    def check(ours, theirs):
        # Given a count, scikit-learn approximates on wide data.
        close(ours.explained_ratio[:3], theirs.explained_variance_ratio_[:3], 1e-3)

    peers = {"scikit-learn": peer} | ({"NumPy eigh": by_eigh} if len(x) > x.shape[1] else {})
    return Contest(lambda: xmsa.pca(x, k, standardize=standardize), peers, check)


def beside_blas(n, p):
    """The floor for any peer: one uncentred product, with no checks and no eigenvectors."""
    x = table(n, p)
    return Contest(lambda: xmsa.pca(x), {"x.T @ x": lambda: x.T @ x})


def applying(method, n, p, k, form=""):
    x = FORMS[form](table(n, p))
    fit, theirs, plain = xmsa.pca(x, k), PCA(k).fit(np.asarray(x)), np.asarray(x)
    theirs.components_ = np.asarray(fit.components)  # The same signs.
    if method == "inverse_transform":
        x = plain = fit.transform(x)

    def residuals():
        rest = theirs.inverse_transform(theirs.transform(plain)) - plain
        return np.vecdot(rest, rest)

    peer = {
        "transform": lambda: theirs.transform(plain),
        "inverse_transform": lambda: theirs.inverse_transform(plain),
        "hotelling_t2": lambda: theirs.transform(plain) ** 2 @ (1 / theirs.explained_variance_),
        "reconstruction_error": residuals,
        "row_cos2": lambda: (
            theirs.transform(plain) ** 2 / np.sum((plain - theirs.mean_) ** 2, axis=1)[:, None]
        ),
        "row_contributions": lambda: theirs.transform(plain) ** 2 / (theirs.explained_variance_ * (n - 1)),
    }[method]
    return Contest(
        lambda: getattr(fit, method)(x), {"scikit-learn": peer}, functools.partial(close, tolerance=1e-3)
    )


def whitening_step(n, p):
    x = torch.tensor(table(n, p), dtype=torch.float32, requires_grad=True)
    target = torch.randn(n, p, generator=torch.Generator().manual_seed(0))

    def gradient(white):
        return torch.autograd.grad((white * target).sum(), x)[0].numpy()

    def by_eigh():
        z = x - x.mean(0)
        values, vectors = torch.linalg.eigh((z.T @ z / (n - 1)).double())
        return gradient(z @ (vectors * values.rsqrt() @ vectors.T).float())

    return Contest(
        lambda: gradient(xmsa.pca(x, whiten="zca").transform(x)),
        {"torch eigh": by_eigh},
        functools.partial(close, tolerance=1e-2),
    )


def parallel_analysis(n, p):
    x, generator = table(n, p), np.random.default_rng(0)
    fit = xmsa.pca(x, standardize=True)

    def simulate():
        draws = [np.linalg.eigvalsh(np.corrcoef(generator.standard_normal((p, n)))) for _ in range(100)]
        return np.quantile(draws, 0.95, axis=0)[::-1]

    return Contest(fit.parallel_thresholds, {"NumPy": simulate}, functools.partial(close, tolerance=0.03))


def collinearity(p):
    x = table(4 * p, p)
    return Contest(xmsa.pca(np.c_[x, x[:, :10] + x[:, 10:20]]).collinearity)


def ranking(n, p, bootstrap=0):
    x, generator = table(n, p, 1), np.random.default_rng(0)

    def ranks(rows):
        pipeline = make_pipeline(StandardScaler(), PCA(1)).fit(rows)
        weights = pipeline[1].explained_variance_ratio_ * np.sign(pipeline[1].components_.sum(axis=1))
        return stats.rankdata(-(pipeline.transform(x) @ weights), "min")

    def peer():
        return [ranks(x), *(ranks(x[generator.integers(n, size=n)]) for _ in range(bootstrap))][0]

    return Contest(
        lambda: xmsa.composite(x, 1, bootstrap=bootstrap).ranks,
        {"scikit-learn": peer},
        functools.partial(close, tolerance=1e-5),
    )


def factoring(n, p, k, method):
    x = table(n, p, k)

    def by_statsmodels():
        fit = Factor(x, k, method="ml" if method == "ml" else "pa").fit()
        fit.rotate("varimax")
        return fit.uniqueness

    peers = {"statsmodels": by_statsmodels}
    if method == "ml":
        peers["scikit-learn"] = lambda: FactorAnalysis(k, rotation="varimax").fit(x)
    check = functools.partial(close, tolerance=1e-2)
    return Contest(lambda: xmsa.factor(x, k, method=method).uniquenesses, peers, check)


def scoring(n, p, k):
    x = table(n, p, k)
    fit, theirs = xmsa.factor(x, k, method="ml"), FactorAnalysis(k).fit(x[:5000])

    def check(ours, scores):
        close(np.linalg.norm(ours), np.linalg.norm(scores), 0.03)

    return Contest(lambda: fit.transform(x), {"scikit-learn": lambda: theirs.transform(x)}, check)


def rotating(p, k, method):
    a = xmsa.factor(table(20 * p, p, k), k, rotation=None).loadings

    def check(ours, theirs):
        close(np.sort(np.abs(ours), axis=1), np.sort(np.abs(theirs), axis=1), 1e-3)

    return Contest(
        lambda: xmsa.rotate(a, method, normalize=False).loadings,
        {"statsmodels": lambda: rotate_factors(a, method.replace("oblimin", "quartimin"))[0]},
        check,
    )


def adequacy(name, n, p):
    x = table(n, p)

    def kmo():
        r = np.corrcoef(x.T)
        inverse = np.linalg.inv(r)
        plain = np.sum(r**2) - p
        return plain / (plain + np.sum(inverse**2 / np.outer(np.diag(inverse), np.diag(inverse))) - p)

    def sphericity():
        return -(n - 1 - (2 * p + 5) / 6) * np.linalg.slogdet(np.corrcoef(x.T))[1]

    if name == "kmo":
        return Contest(lambda: xmsa.kmo(x).overall, {"NumPy": kmo}, close)
    return Contest(lambda: xmsa.sphericity(x).chi_square, {"NumPy": sphericity}, close)


def case(name, build, *arguments):
    return Case(name, functools.partial(build, *arguments))


def pca_case(n, p, k=None, standardize=False, form=""):
    name = (
        f"pca, {'correlation' if standardize else 'covariance'}, {n:,} x {p:,}{f', k = {k}' * bool(k)}{form}"
    )
    return case(name, fitting, functools.partial(table, n, p), k, standardize, form)


METHODS = ("inverse_transform", "hotelling_t2", "reconstruction_error", "row_cos2", "row_contributions")
CASES = [
    pca_case(30, 10),
    pca_case(30, 10, standardize=True),
    case("pca, covariance, digits", fitting, lambda: load_digits().data),
    pca_case(2_000_000, 20),
    pca_case(2_000_000, 20, standardize=True),
    pca_case(500_000, 128),
    pca_case(500_000, 128, standardize=True),
    Case("pca beside the BLAS floor, 500,000 x 128", lambda: beside_blas(500_000, 128), alike=False),
    *(pca_case(200_000, 64, form=form) for form in FORMS if form),
    pca_case(100_000, 768),
    pca_case(100_000, 768, standardize=True),
    pca_case(200, 20_000),
    pca_case(200, 20_000, 10),
    pca_case(200, 20_000, 10, form=", float32"),
    pca_case(200, 20_000, standardize=True),
    case("PCA.transform, 30 x 10, k = 4", applying, "transform", 30, 10, 4),
    case("PCA.transform, 2,000,000 x 20, k = 5", applying, "transform", 2_000_000, 20, 5),
    case(
        "PCA.transform, 50,000 x 384, k = 384, float32", applying, "transform", 50_000, 384, 384, ", float32"
    ),
    *(
        case(f"PCA.transform, 200,000 x 64, k = 8{f}", applying, "transform", 200_000, 64, 8, f)
        for f in [*FORMS][:4]
    ),
    *(case(f"PCA.{method}, 200,000 x 64, k = 8", applying, method, 200_000, 64, 8) for method in METHODS),
    case("PCA.parallel_thresholds, 5,000 x 50", parallel_analysis, 5000, 50),
    case("PCA.collinearity, 210 columns", collinearity, 200),
    case("ZCA with gradient, 1,024 x 384, float32", whitening_step, 1024, 384),
    case("composite, 1,000,000 x 10", ranking, 1_000_000, 10),
    case("composite, 30 x 10, 200 resamples", ranking, 30, 10, 200),
    case("factor, ml, 100,000 x 100, k = 8", factoring, 100_000, 100, 8, "ml"),
    case("factor, minres, 100,000 x 100, k = 8", factoring, 100_000, 100, 8, "minres"),
    case("Factors.transform, 100,000 x 100, k = 8", scoring, 100_000, 100, 8),
    *(case(f"{name}, 100,000 x 100", adequacy, name, 100_000, 100) for name in ("kmo", "sphericity")),
    case("factor, ml, 500 x 24, k = 4", factoring, 500, 24, 4, "ml"),
    case("factor, pa, 5,000 x 400, k = 20", factoring, 5000, 400, 20, "pa"),
    *(case(f"rotate, {method}, 100 x 8", rotating, 100, 8, method) for method in ("varimax", "oblimin")),
]

if __name__ == "__main__":
    run(CASES)
