"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import numpy as np
import pandas as pd

import xmsa
from tests.saved.write import COLUMNS


def examples(x, y):
    rows = np.arange(20.0)
    frame = pd.DataFrame(np.cos(np.outer(rows**2, np.arange(1, 7))), columns=[*COLUMNS, "pay"])
    frame["grade"] = list("abcd") * 5
    coded = xmsa.ols("pay ~ . - grade + C(grade, contr.sum) * poly(exp(height), 2)", data=frame)
    return {
        "Coding": coded.coding.with_terms(range(len(COLUMNS))),  # It keeps the other factors.
        "WaldTest": xmsa.ols(x, y).wald_test(np.eye(6)[1:3].tolist(), [1, -2]),
    }
