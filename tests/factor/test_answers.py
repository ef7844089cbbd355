"""Factor analysis against the answers that answers.R got from R for a generated table."""

import json
from pathlib import Path

import pytest

import xmsa

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text("ascii"))
MISSING = ["drop", "pairwise"]
ROTATIONS = [(kind, rotation) for kind in ("normalized", "raw") for rotation in ANSWERS[kind]]


def assert_solution(backend, fit, x, expected, atol=1e-6):
    atol = max(atol, backend.pick(0, 1e-4))
    for name in ("loadings", "phi", "uniquenesses"):
        backend.assert_close(getattr(fit, name), expected[name], rtol=0, atol=atol)
    for method in ("regression", "bartlett"):
        backend.assert_close(fit.transform(x[:5, :], method), expected[method], rtol=0, atol=atol)


@pytest.mark.parametrize("method", ANSWERS["extractions"])
def test_extractions_and_scores(backend, method):
    x = backend.array(ANSWERS["x"])
    fit = xmsa.factor(x, 3, method=method, rotation=None)
    # psych has no way to run its minres further.
    assert_solution(backend, fit, x, ANSWERS["extractions"][method], 1e-4 if method == "minres" else 1e-6)
    backend.assert_close(fit.eigenvalues, ANSWERS["eigenvalues"])


@pytest.mark.parametrize(("kind", "rotation"), ROTATIONS)
def test_rotations_and_scores(backend64, kind, rotation):
    x, expected = backend64.array(ANSWERS["x"]), ANSWERS[kind][rotation]
    normalize = kind == "normalized"
    assert_solution(
        backend64, xmsa.factor(x, 3, method="ml", rotation=rotation, normalize=normalize), x, expected
    )
    unrotated = backend64.array(ANSWERS["extractions"]["ml"]["loadings"])
    rotated = xmsa.rotate(unrotated, rotation, normalize=normalize)
    backend64.assert_close(rotated.loadings, expected["loadings"], rtol=0, atol=1e-6)
    structure = backend64.array(expected["loadings"]) @ backend64.array(expected["phi"])
    backend64.assert_close(rotated.structure, backend64.host(structure), rtol=0, atol=1e-6)


@pytest.mark.parametrize(("k", "key"), [(3, "factanal"), (2, "two_factors")])
def test_fit_indices(backend64, k, key):
    fit = xmsa.factor(backend64.array(ANSWERS["x"]), k, method="ml")
    assert {name: getattr(fit, name) for name in ANSWERS[key]} == pytest.approx(ANSWERS[key], rel=1e-5, abs=0)


@pytest.mark.parametrize("method", ["ml", "minres", "pa", "principal"])
def test_fit_indices_of_every_extraction(backend64, method):
    fit = xmsa.factor(backend64.array(ANSWERS["x"]), 2, method=method, rotation="oblimin")
    key = "pa" if method == "minres" else method
    expected = ANSWERS["indices"][key]
    assert {name: getattr(fit, name) for name in expected} == pytest.approx(expected, rel=1e-5, abs=0)
    if key in ANSWERS["rmsea_interval"]:
        assert fit.rmsea_interval == pytest.approx(ANSWERS["rmsea_interval"][key], rel=1e-5)


@pytest.mark.parametrize("missing", MISSING)
def test_reliability(backend, missing):
    expected = ANSWERS[missing]
    scale = xmsa.reliability(backend.array(ANSWERS["gaps"]), [1, 6], missing=missing)
    for name in ("alpha", "standardized_alpha"):
        assert getattr(scale, name) == pytest.approx(expected[name], rel=backend.pick(1e-11, 1e-5))
    assert scale.omega == pytest.approx(expected["omega"], rel=1e-5)  # psych's minres stops early.
    for name in ("corrected_item_total", "alpha_if_deleted"):
        backend.assert_close(getattr(scale, name), expected[name])
    backend.assert_close(scale.loadings, expected["loadings"], atol=1e-7)
    if missing == "drop":  # With gaps, psych correlates each item with the mean of the answers given.
        backend.assert_close(scale.item_total, expected["item_total"])


@pytest.mark.filterwarnings("ignore:Heywood")
@pytest.mark.parametrize("missing", MISSING)
def test_gaps(backend64, missing):
    x, expected = backend64.array(ANSWERS["gaps"]), ANSWERS[missing]
    fit = xmsa.factor(x, 3, method="ml", missing=missing)
    assert fit.n == expected["n"]
    backend64.assert_close(fit.uniquenesses, expected["uniquenesses"], atol=1e-6)
    assert fit.chi_square == pytest.approx(expected["chi_square"], rel=1e-8)
    assert xmsa.kmo(x, missing=missing).overall == pytest.approx(expected["kmo"], rel=1e-11)
    assert xmsa.sphericity(x, missing=missing).chi_square == pytest.approx(expected["sphericity"], rel=1e-11)


def test_kmo(backend):
    measure = xmsa.kmo(backend.array(ANSWERS["x"]))
    backend.assert_close(measure.per_variable, ANSWERS["kmo"]["per_variable"])
    assert measure.overall == pytest.approx(ANSWERS["kmo"]["overall"], rel=backend.pick(1e-11, 1e-5))


def test_sphericity(backend64):
    test, expected = xmsa.sphericity(backend64.array(ANSWERS["x"])), ANSWERS["sphericity"]
    assert {name: getattr(test, name) for name in expected} == pytest.approx(expected, rel=1e-9, abs=0)
