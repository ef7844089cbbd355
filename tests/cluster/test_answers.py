"""Trees of generated data, against R's answers, which answers.R writes."""

import json
from pathlib import Path

import numpy as np
import pytest

import xmsa

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ANSWERS["trees"])
def test_matches_r(backend, name):
    expected = ANSWERS["trees"][name]
    x = backend.array(ANSWERS["x"])
    tree = xmsa.linkage(x, *name.split())
    backend.assert_close(tree.heights, expected["heights"])
    assert [(backend.host(tree.cut(k)) + 1).tolist() for k in range(2, 7)] == expected["cuts"]
    backend.assert_close(tree.cophenetic(), expected["cophenetic"])
    tolerance = backend.pick(1e-12, 1e-6)
    assert tree.cophenetic_correlation(x) == pytest.approx(expected["correlation"], abs=tolerance)
    silhouettes = xmsa.silhouette(x, tree.cut(4), tree.metric, per_row=True)
    backend.assert_close(silhouettes, expected["silhouettes"], atol=tolerance)
    backend.assert_close(xmsa.choose_k(x, tree, [4]).silhouette, [np.mean(expected["silhouettes"])])
