"""Principal components against the answers that answers.R got from R's prcomp for a generated table."""

import json
from pathlib import Path

import numpy as np
import pytest

import xmsa

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text("ascii"))


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("analysed", ["covariances", "correlations"])
def test_prcomp(backend, shape, analysed):
    x, expected = backend.array(ANSWERS[shape]["x"]), ANSWERS[shape][analysed]
    fit = xmsa.pca(x, 3, standardize=analysed == "correlations")
    variances = np.square(expected["deviations"])
    for actual, wanted in [
        (fit.eigenvalues[: len(variances)], variances),
        (fit.explained_ratio[: len(variances)], variances / variances.sum()),
        (fit.components, expected["components"]),
        (fit.loadings, expected["loadings"]),
        (fit.transform(x), expected["scores"]),
        (fit.hotelling_t2(x), expected["hotelling_t2"]),
    ]:
        backend.assert_close(actual, wanted, atol=backend.pick(1e-10, 1e-4) * np.abs(wanted).max())


def test_composite_scores_from_prcomp(backend):
    expected = ANSWERS["tall"]["correlations"]
    scores = expected["scores"] @ np.square(expected["deviations"][:3]) / 5
    with pytest.warns(xmsa.StatisticalWarning, match="fragile"):
        result = xmsa.composite(backend.array(ANSWERS["tall"]["x"]), 3)
    backend.assert_close(result.scores, scores, atol=backend.pick(1e-10, 1e-4))
    np.testing.assert_array_equal(backend.host(result.order), np.argsort(-scores))


def test_gaps_as_in_prcomp_and_psych(backend):
    expected = ANSWERS["gaps"]
    x, atol = backend.array(np.array(expected["x"], float)), backend.pick(1e-10, 1e-5)
    fit = xmsa.pca(x, 3, standardize=True, missing="drop")
    backend.assert_close(fit.eigenvalues, np.square(expected["dropped"]["deviations"]), atol=atol)
    scores = np.delete(backend.host(fit.transform(x)), backend.host(fit.dropped), axis=0)
    np.testing.assert_allclose(scores, expected["dropped"]["scores"], atol=10 * atol)
    fit = xmsa.pca(x, 2, standardize=True, missing="pairwise")
    backend.assert_close(fit.eigenvalues, expected["eigenvalues"], atol=atol)
    backend.assert_close(fit.loadings, expected["loadings"], atol=10 * atol)
    eigenvalues = xmsa.pca(x, missing="pairwise").eigenvalues
    backend.assert_close(eigenvalues, expected["covariance_eigenvalues"], atol=atol)
