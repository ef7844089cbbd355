"""Factor analysis against the answers that answers.R got from R for a generated table."""

import json
from pathlib import Path

import pytest

import xmsa

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text("ascii"))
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


def test_kmo(backend):
    measure = xmsa.kmo(backend.array(ANSWERS["x"]))
    backend.assert_close(measure.per_variable, ANSWERS["kmo"]["per_variable"])
    assert measure.overall == pytest.approx(ANSWERS["kmo"]["overall"], rel=backend.pick(1e-11, 1e-5))


def test_sphericity(backend64):
    test, expected = xmsa.sphericity(backend64.array(ANSWERS["x"])), ANSWERS["sphericity"]
    assert {name: getattr(test, name) for name in expected} == pytest.approx(expected, rel=1e-9, abs=0)
