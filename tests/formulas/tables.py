"""The generated payroll, and what R finds in it."""

import json
from pathlib import Path

import numpy as np

from tests.optional import optional

pd = optional("pandas")
pl = optional("polars")
pa = optional("pyarrow")

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text("utf-8"))
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def payroll(library="pandas", part="data"):
    columns = {
        name: [v if v is None or isinstance(v, str) or name == "firm" else float(v) for v in values]
        for name, values in ANSWERS[part].items()
    }
    return LIBRARIES[library](columns)


def dummies(values, *levels):
    return np.equal.outer(np.array(values.tolist(), object), levels).astype(float)
