"""Files of formats 1 and 2, in which the summaries had other names and fields."""

import json
from pathlib import Path

import numpy as np
import pytest

import xmsa

FOLDER = Path(__file__).parents[1] / "saved"


def assert_answers(version, kind, found):
    answers = json.loads((FOLDER / version / f"{kind}.json").read_text("ascii"))
    for name, expected in answers.items():
        np.testing.assert_allclose(
            found[name.partition(".")[2]], expected, rtol=1e-9, atol=1e-11, err_msg=name
        )


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_outline_opens_as_variables(version):
    v = xmsa.load(FOLDER / version / "Outline.npz")
    found = {name: getattr(v, name) for name in ("n", "p", "count", "vector", "log_weight", "spans_constant")}
    found |= {name: np.r_[getattr(v.x, name), getattr(v.y, name)] for name in ("center", "remainder")}
    found |= {"norms": np.r_[v.x_norms(), v.y_norms()], "noise": v.noise()}
    assert_answers(version, "Outline", found | {"has_mean": v.x.has_mean, "repeated": v.frequency_weights})


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_design_opens_as_a_qr_summary_and_can_be_fitted(version):
    s = xmsa.load(FOLDER / version / "Design.npz")
    found = {"x": s.x, "y": s.y, "rest": s.residual_norms, "error": s.error, "blur": s.gram_error}
    assert_answers(version, "Design", found)
    fit = xmsa.load(FOLDER / version / "Regression.npz")
    np.testing.assert_allclose(xmsa.ols(s + s).params, fit.params)
    assert fit.solver is None


def test_a_version_1_fit_to_centred_rows_keeps_its_intercept(tmp_path):
    with np.load(FOLDER / "v1" / "Regression.npz") as archive:
        arrays = dict(archive)
    zeros = {name: np.zeros_like(arrays[name]) for name in ("outline.center", "outline.remainder", "levels")}
    np.savez(tmp_path / "fit.npz", **arrays | zeros)
    fit = xmsa.load(tmp_path / "fit.npz")
    np.testing.assert_allclose(fit.predict(np.eye(5)), fit.coef)
