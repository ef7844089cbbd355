"""Factor extraction, scores and adequacy, against R and against first principles."""

import warnings

import numpy as np
import pytest

import xmsa
from tests.optional import optional
from xmsa._factor import extraction
from xmsa._factor.fit_indices import noncentrality
from xmsa._runtime import thresholds

pd = optional("pandas")

METHODS = ["ml", "minres", "pa", "principal"]
HEYWOOD = np.array([[1, 0.8, 0.7], [0.8, 1, 0.4], [0.7, 0.4, 1]])
FILES = {"harman74": "harman74_cor.csv", "ability": "ability_cov.csv", "bfi": "bfi25.csv"}


def matrix(m, n=None):
    return xmsa.Moments.from_matrix(m, n=n)


def survey(n=300, k=3, each=4, seed=0):
    generator = np.random.default_rng(seed)
    return np.repeat(generator.normal(size=(n, k)), each, axis=1) + generator.normal(size=(n, k * each))


def load(backend, reference, name):
    expected, table = reference.expected(name), backend.array(reference.table(f"{name}/{FILES[name]}"))
    return expected, table if name == "bfi" else matrix(table, expected["n_obs"])


def compare(backend, fit, x, expected):
    atol = backend.pick(expected["atol"], 3e-5)
    for name in ("loadings", "uniquenesses", "phi", "structure"):
        if name in expected:
            backend.assert_close(getattr(fit, name), expected[name], rtol=0, atol=atol)
    if "ss_loadings" in expected:
        backend.assert_close(fit.variances, expected["ss_loadings"], rtol=0, atol=10 * atol)
    for method in ("regression", "bartlett"):
        if scores := expected.get(f"scores_{method}_first5"):
            backend.assert_close(fit.transform(x[:5, :], method), scores, rtol=0, atol=atol)
    assert fit.converged


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", FILES)
def test_extraction_and_rotation_match_r(backend, reference, name, method):
    expected, x = load(backend, reference, name)
    k, expected = expected["n_factors"], expected["converged"][method]
    summary = xmsa.moments(x)
    fit = xmsa.factor(x, k, method=method, rotation=None)
    compare(backend, fit, x, expected)
    if method == "ml":
        assert (fit.discrepancy, fit.chi_square, fit.dof) == pytest.approx(
            (expected["objective"], expected["chi_square"], expected["dof"]), rel=backend.pick(1e-9, 1e-4)
        )
        assert fit.pvalue == pytest.approx(expected["p"], rel=backend.pick(1e-7, 1e-2), abs=0)
    # Rotation runs on the host whatever the back end, so one rotation of each kind covers the others.
    keys = expected["rotations"] if backend.name == "numpy" else ["varimax_kaiser", "promax_stats"]
    for key in keys:
        rotation = {"promax_psych": "promax_kaiser"}.get(key, key.partition("_")[0])
        fit = xmsa.factor(summary, k, method=method, rotation=rotation, normalize="raw" not in key)
        compare(backend, fit, x, expected["rotations"][key])


@pytest.mark.parametrize("name", FILES)
def test_adequacy_matches_r(backend, reference, name):
    expected, x = load(backend, reference, name)
    measure, test, bartlett = xmsa.kmo(x), xmsa.sphericity(x), expected["bartlett_sphericity"]
    backend.assert_close(measure.per_variable, expected["kmo"]["per_variable"])
    assert measure.overall == pytest.approx(expected["kmo"]["overall"], rel=backend.pick(1e-12, 1e-5))
    assert (test.chi_square, test.dof) == pytest.approx(
        (bartlett["chi_square"], bartlett["dof"]), rel=backend.pick(1e-12, 1e-5)
    )
    assert test.pvalue == pytest.approx(bartlett["p"], rel=backend.pick(1e-8, 1e-2), abs=0)
    assert f"{measure.overall:.4f}" in measure.summary()
    assert f"on {test.dof} degrees" in test.summary()


def test_uncorrelated_variables(backend):
    identity = matrix(backend.array(np.eye(4)), 50)
    assert xmsa.kmo(identity).overall == 0.5
    assert xmsa.sphericity(identity).pvalue == 1
    for method in ("ml", "minres"):
        with pytest.warns(xmsa.StatisticalWarning, match="No factor passes"):
            fit = xmsa.factor(identity, method=method)
        assert fit.converged
        assert fit.rmsr < 1e-8


def test_fit_indices_follow_their_definitions():
    x = survey()
    fit, r = xmsa.factor(x, 2, method="ml", rotation="oblimin"), np.corrcoef(x.T)
    model = fit.loadings @ fit.phi @ fit.loadings.T + np.diag(fit.uniquenesses)
    ratio = np.linalg.solve(model, r)
    chi = (299 - 29 / 6 - 4 / 3) * (np.trace(ratio) - np.linalg.slogdet(ratio)[1] - 12)
    null = -(299 - 29 / 6) * np.linalg.slogdet(r)[1] / 66
    assert (fit.chi_square, fit.dof) == pytest.approx((chi, 43))
    assert fit.rmsea == pytest.approx(np.sqrt((chi - 43) / (43 * 299)))
    assert fit.tli == pytest.approx((null - chi / 43) / (null - 1))
    assert fit.bic == pytest.approx(chi - 43 * np.log(300))
    assert fit.rmsr == pytest.approx(np.sqrt(np.mean((r - model)[np.triu_indices(12, 1)] ** 2)))
    unknown = xmsa.factor(matrix(r), 2, method="ml")
    assert {unknown.chi_square, unknown.pvalue, unknown.rmsea, unknown.tli, unknown.bic} == {None}
    assert "RMSR" in unknown.summary()


@pytest.mark.parametrize(
    ("statistic", "dof"), [(30, 4), (9e5, 185), (2e6, 185), (1e8, 4), (2.1e6, 2 * 10**6)]
)
def test_the_ends_of_the_rmsea_interval_have_their_tails(statistic, dof):
    distribution = pytest.importorskip("scipy.stats").ncx2
    for share in (0.05, 0.95):
        found = noncentrality(statistic, dof, share)
        assert distribution.cdf(statistic, dof, found) == pytest.approx(share, abs=1e-4)


@pytest.mark.parametrize("method", ["ml", "minres"])
def test_fit_indices_at_their_limits(method):
    r = np.where(np.eye(5), 1, 0.5)
    exact = xmsa.factor(matrix(r, 100), 1, method=method)
    assert (exact.rmsea, exact.rmsea_interval, exact.cfi) == (0, (0, 0), 1)
    saturated = xmsa.factor(matrix(r[:3, :3], 100), 1, method=method)
    assert {saturated.pvalue, saturated.rmsea_interval, saturated.cfi} == {None}
    huge = xmsa.factor(matrix(np.corrcoef(survey().T), 10**13), 2, method=method)
    assert huge.rmsea_interval == pytest.approx((huge.rmsea, huge.rmsea), rel=1e-4)
    assert xmsa.factor(survey(10), 1, method="principal").chi_square is None


def test_frames_keep_the_order_and_every_digit():
    frame = pd.DataFrame(survey(k=2, each=3), columns=list("abcdef"))[list("adbecf")]
    fit = xmsa.factor(frame, 2)
    table, rotation = fit.to_frame(), xmsa.rotate(fit.to_frame()[["F1", "F2"]], "promax")
    assert list(table.columns) == ["F1", "F2", "Communality", "Uniqueness"]
    np.testing.assert_array_equal(table, np.c_[fit.loadings, fit.communalities, fit.uniquenesses])
    np.testing.assert_array_equal(rotation.to_frame(), rotation.loadings)
    for result in (fit, rotation, xmsa.kmo(frame)):
        assert list(result.to_frame().index) == list("adbecf")
    test = xmsa.sphericity(frame)
    assert test.to_frame().loc["Sphericity"].tolist() == [test.chi_square, 15, test.pvalue]


def test_pa_is_the_limit_of_iterated_principal_axes():
    r = np.corrcoef(survey(seed=2).T)
    reduced, communalities = r.copy(), 1 - 1 / np.diag(np.linalg.inv(r))
    for _ in range(300):
        np.fill_diagonal(reduced, communalities)
        values, vectors = np.linalg.eigh(reduced)
        communalities = vectors[:, -3:] ** 2 @ values[-3:]
    np.testing.assert_allclose(xmsa.factor(matrix(r), 3, method="pa").communalities, communalities, atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_no_nearby_model_has_a_higher_likelihood(seed):
    """Small samples and surplus factors, where bounds are hit and the curvature is negative."""
    r, k = np.corrcoef(survey(40, 2, 5, seed).T), 2 + seed % 4

    def discrepancy(uniquenesses):
        values = np.linalg.eigvalsh(r / np.sqrt(np.outer(uniquenesses, uniquenesses)))[:-k]
        return np.sum(values - np.log(values) - 1)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Heywood")
        fit = xmsa.factor(matrix(r), k, method="ml")
    polished = pytest.importorskip("scipy.optimize").minimize(
        discrepancy, fit.uniquenesses, bounds=[(0.005, 1)] * 10
    )
    assert fit.discrepancy == pytest.approx(polished.fun, abs=1e-9)


@pytest.mark.parametrize("method", ["ml", "minres", "pa"])
def test_heywood_case_is_named_and_proper(backend, method):
    with pytest.warns(xmsa.StatisticalWarning, match=r"Heywood case.*variable\(s\) 0 "):
        fit = xmsa.factor(matrix(backend.array(HEYWOOD)), 1, method=method)
    assert (fit.heywood, fit.converged) == ((0,), True)
    backend.assert_close(fit.communalities + fit.uniquenesses, np.ones(3), atol=1e-4)
    assert backend.host(fit.uniquenesses).min() == pytest.approx(0.005)
    if method == "ml":
        backend.assert_close(fit.uniquenesses, [0.005, 0.358575, 0.510076], atol=1e-6)
    assert "Heywood" in fit.summary()


@pytest.mark.parametrize("method", ["ml", "minres"])
def test_oblique_outputs_stay_in_step(backend, method):
    phi, sizes = np.array([[1, 0.1, 0.2], [0.1, 1, 0.6], [0.2, 0.6, 1]]), np.array([0.8, 0.7, 0.6])
    pattern = np.repeat(np.diag(sizes), 3, axis=0)
    r = pattern @ phi @ pattern.T
    np.fill_diagonal(r, 1)
    fit = xmsa.factor(matrix(backend.array(r)), 3, method=method, rotation="oblimin")
    for actual, expected in ((fit.loadings, pattern), (fit.phi, phi), (fit.structure, pattern @ phi)):
        backend.assert_close(actual, expected, atol=backend.pick(1e-8, 1e-5))


@pytest.mark.parametrize("rotation", ["varimax", "promax", "oblimin"])
@pytest.mark.parametrize("method", ["ml", "minres"])
def test_a_surplus_factor_on_exact_data(method, rotation):
    loadings = np.linspace(0.4, 0.8, 7)
    r = np.outer(loadings, loadings)
    np.fill_diagonal(r, 1)
    fit = xmsa.factor(matrix(r), 2, method=method, rotation=rotation)
    np.testing.assert_allclose(fit.structure @ fit.loadings.T + np.diag(fit.uniquenesses), r, atol=1e-8)


def test_the_default_count(backend):
    x = backend.array(survey())
    assert xmsa.factor(x).n_factors == xmsa.factor(x, "kaiser").n_factors == 3
    assert xmsa.factor(matrix(xmsa.moments(x).corr)).n_factors == 3


def test_batches_and_weights_agree_with_the_table(backend64):
    x = survey()
    counts = np.arange(300) % 3
    whole = xmsa.factor(np.repeat(x, counts, axis=0), 3, method="ml")
    batches = (backend64.array(part) for part in np.array_split(x, 7))
    fit = xmsa.factor(xmsa.moments(batches, weights=counts.tolist()), 3, method="ml")
    backend64.assert_close(fit.loadings, whole.loadings, atol=1e-10)
    backend64.assert_close(fit.transform(backend64.array(x)), whole.transform(x), atol=1e-10)
    assert fit.chi_square == pytest.approx(whole.chi_square)


def test_tests_count_the_weights(backend64):
    x, counts = survey(), np.arange(300) % 4
    whole, weighted = np.repeat(x, counts, axis=0), xmsa.moments(backend64.array(x), weights=counts.tolist())
    assert xmsa.kmo(weighted).overall == pytest.approx(xmsa.kmo(whole).overall)
    assert xmsa.sphericity(weighted).chi_square == pytest.approx(
        -(449 - 29 / 6) * np.linalg.slogdet(np.corrcoef(whole.T))[1]
    )
    fit, expected = (xmsa.factor(source, 2, method="ml") for source in (weighted, whole))
    for name in ("n", "chi_square", "rmsea", "tli", "bic"):
        assert getattr(fit, name) == pytest.approx(getattr(expected, name))


def test_too_little_weight_gives_no_test(backend):
    light = xmsa.moments(backend.array(survey()), weights=[0.02] * 300)
    with pytest.raises(ValueError, match=r"sum to 6. Scale them"):
        xmsa.sphericity(light)
    with pytest.warns(xmsa.StatisticalWarning, match="test of fit is left out"):
        assert xmsa.factor(light, 3, method="ml").pvalue is None


def test_scores_need_the_means(backend):
    x = 50 + 7 * survey()
    r = backend.array(np.corrcoef(x.T))
    with pytest.raises(ValueError, match=r"means are unknown.*mean=0, std=1"):
        xmsa.factor(matrix(r, 300), 3).transform(backend.array(x))
    known = xmsa.Moments.from_matrix(
        r, n=300, mean=x.mean(axis=0).tolist(), std=x.std(axis=0, ddof=1).tolist()
    )
    for method in ("regression", "bartlett"):
        scores = xmsa.factor(known, 3).transform(backend.array(x), method)
        backend.assert_close(scores, xmsa.factor(x, 3).transform(x, method), atol=backend.pick(1e-9, 1e-4))


@pytest.mark.filterwarnings("ignore:Heywood")
@pytest.mark.parametrize("decimals", [1, 3, 5])
@pytest.mark.parametrize("terms", [[0], [0, 5], range(12)], ids=["copy", "pair", "all"])
def test_a_rounded_total_does_not_swamp_the_scores(backend, terms, decimals):
    x = survey()
    total = x[:, terms].sum(axis=1)
    exact, rounded = np.c_[x, total], backend.array(np.c_[x, total.round(decimals)])
    fit = xmsa.factor(rounded, 3)
    errors = backend.host(fit.transform(rounded)) - xmsa.factor(exact, 3).transform(exact)
    assert errors.std() < (0.1 if decimals == 1 else 1e-3)


@pytest.mark.parametrize("host_width", [0, 256])
def test_nearly_singular_correlations(backend, monkeypatch, host_width):
    monkeypatch.setattr(thresholds, "HOST_FACTOR_COLUMNS", host_width)
    generator = np.random.default_rng(0)
    x = (generator.normal(size=(500, 1)) + 1e-3 * generator.normal(size=(500, 6))).astype(backend.precision)
    r = np.corrcoef(x.astype(float).T)
    inverse, others = np.linalg.inv(r), ~np.eye(6, dtype=bool)
    plain, partial = np.sum(r[others] ** 2), (inverse**2 / np.outer(*[np.diag(inverse)] * 2))[others].sum()
    for source in (backend.array(x), xmsa.moments(map(backend.array, np.split(x, 5)))):
        assert xmsa.kmo(source).overall == pytest.approx(plain / (plain + partial), rel=1e-6)
        statistic = -(499 - 17 / 6) * np.linalg.slogdet(r)[1]
        assert xmsa.sphericity(source).chi_square == pytest.approx(statistic, rel=1e-6)
        fit = xmsa.factor(source, 3, method="principal", rotation=None)
        backend.assert_close(fit.eigenvalues, np.linalg.eigvalsh(r)[::-1], rtol=1e-5)
        np.testing.assert_allclose(
            np.cov(backend.host(fit.transform(backend.array(x))).T), np.eye(3), atol=1e-3
        )


@pytest.mark.parametrize("call", [xmsa.kmo, xmsa.sphericity, xmsa.factor])
def test_dead_columns_are_named(backend, call):
    with pytest.raises(ValueError, match=r"constant column\(s\) 12,"):
        call(backend.array(np.c_[survey(), 1e-20 * survey(seed=1)[:, 0]]))


@pytest.mark.parametrize("call", [xmsa.kmo, xmsa.sphericity, xmsa.factor])
def test_a_very_wide_table_is_refused_with_its_size(call):
    with pytest.raises(MemoryError, match=r"of 400000 columns needs .*B, but .* is free"):
        call(np.random.default_rng(0).random((3, 400_000), np.float32))


def test_names():
    frame = pd.DataFrame(survey(k=2, each=3), columns=list("abcdef"))[list("adbecf")]
    fit = xmsa.factor(frame, 2, rotation="promax")
    np.testing.assert_allclose(fit.transform(frame[list("abcdef")]), fit.transform(frame))
    listed = "".join(line[0] for line in fit.summary().splitlines() if line[:2].strip() in set("abcdef"))
    assert "".join(sorted(listed[:3])) in ("abc", "def")
    assert "Factor correlations" in fit.summary()

    frame["total"] = frame.a + frame.b
    for call in (xmsa.kmo, xmsa.sphericity, lambda x: xmsa.factor(x, 2, method="ml")):
        with pytest.raises(ValueError, match="'a', 'b', 'total' are collinear"):
            call(frame)
    with pytest.warns(xmsa.StatisticalWarning, match="'total'"):
        assert np.isfinite(xmsa.factor(frame, 2).transform(frame)).all()
    with pytest.raises(ValueError, match=r"constant column\(s\) 'total'"):
        xmsa.factor(frame.assign(total=0.1))


def test_non_convergence_is_reported(monkeypatch):
    monkeypatch.setattr(extraction, "MOST_ITERATIONS", 1)
    with pytest.warns(xmsa.StatisticalWarning, match="did not converge in 1 iterations"):
        fit = xmsa.factor(survey(), 3)
    assert not fit.converged
    assert "did not converge" in fit.summary()


@pytest.mark.parametrize("call", [xmsa.factor, xmsa.kmo, xmsa.sphericity, xmsa.pca])
def test_grossly_indefinite_matrices_are_refused(backend, call):
    with pytest.raises(ValueError, match="positive semi-definite"):
        call(matrix(backend.array([[1, 0.9, 0.9], [0.9, 1, -0.2], [0.9, -0.2, 1]]), 100))


def test_a_published_matrix_is_smoothed(reference):
    ragged = [
        [float(cell) for cell in line.split()]
        for line in (reference.root / "ch/ch.txt").read_text().splitlines()
    ]
    with pytest.warns(xmsa.StatisticalWarning, match=r"-0\.0286.*smoothed.*0\.023"):
        assert xmsa.factor(matrix(ragged, 100), 2).converged


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (matrix(HEYWOOD), {"n_factors": 2}, ValueError, "not identified. Use at most 1"),
        (matrix(HEYWOOD), {"n_factors": 4, "method": "principal"}, ValueError, "rank 3"),
        (matrix(HEYWOOD[:2, :2]), {}, ValueError, "Add variables"),
        (matrix(HEYWOOD), {"n_factors": "parallel"}, ValueError, "number of observations"),
        (survey(8), {"n_factors": 1, "method": "ml"}, ValueError, "only 8 rows for 12 columns"),
        (survey()[:, :1], {}, ValueError, "at least 2"),
        (survey(), {"n_factors": 0}, ValueError, "at least 1"),
        (survey(), {"n_factors": 1.5}, TypeError, "whole number"),
        (survey(), {"method": "gls"}, ValueError, "Unknown method"),
        (survey(), {"rotation": "geomin"}, ValueError, "Unknown rotation"),
    ],
)
def test_bad_input(x, options, error, message):
    with pytest.raises(error, match=message):
        xmsa.factor(x, **options)
