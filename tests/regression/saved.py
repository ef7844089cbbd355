"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import xmsa
from xmsa._regression.data import summarise
from xmsa._regression.model import LinearModel
from xmsa._regression.pls import pls
from xmsa._regression.stepwise import stepwise


def examples(x, y):
    fit, ridge, pcr = xmsa.ols(x, y), xmsa.ridge(x, y, [0, 0.1, 10]), xmsa.pcr(x, y, "cv", folds=3)
    partial = pls(x, y, folds=3, rule="one-se")
    selection = stepwise(x, y, "bic")
    return {
        "LeastSquares": xmsa.lstsq(x, y),
        "LinearModel": LinearModel(
            fit.variables, fit.slopes, fit.intercepts, fit.residual_norms, True, fit.solver
        ),
        "Regression": fit,
        "Regression-robust": fit.robust(x, y, "HC1"),
        "Anova": fit.anova(sequential=True),
        "Diagnostics": fit.diagnostics(x, y),
        "Ridge": ridge,
        "RidgePath": ridge.path,
        "PCR": pcr,
        "PCRPath": pcr.path,
        "PLS": partial,
        "PLSPath": partial.path,
        "Stepwise": selection,
        "StepwisePath": selection.path,
        "Variables": fit.variables,
        "QRSummary": summarise(x, y),
    }
