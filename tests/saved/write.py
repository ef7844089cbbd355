"""Write a file of each kind in the current format, with the answers that it must go on giving.

Run ``python -m tests.saved.write`` after adding a kind of result or raising the format version. Files that
exist are never touched: they stand for what users have saved.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import xmsa
from tests.members import offered
from xmsa import _saving
from xmsa._moments import column_extremes, column_moments
from xmsa._regression import summarise
from xmsa._regression.model import LinearModel

FOLDER = Path(__file__).parent
COLUMNS = ("height", "重量", "a\\b", 'say "x"', "")
ROWS = tuple(f"r{i}" for i in range(14))


def data():
    """The table and the response behind every file. The legacy generator's stream never changes."""
    random = np.random.RandomState(3)
    x = random.normal(size=(14, 2))[:, [0, 0, 0, 1, 1]] + 0.7 * random.normal(size=(14, 5)) + [1, 2, 3, 4, 50]
    y = x @ [1, -2, 0.5, 0, 1] + random.normal(size=14)
    return pd.DataFrame(x, ROWS, list(COLUMNS)), y


def results(x, y):
    """Results of every kind, with their optional parts, by file name."""
    fit, tree, design = xmsa.ols(x, y), xmsa.linkage(x, "ward"), summarise(x, y)
    return {
        "Scaler": xmsa.scaler(x),
        "Scaler-minmax": xmsa.scaler(x, "minmax", feature_range=(-1, 2)),
        "Moments": xmsa.moments(x),
        "ColumnMoments": column_moments(x),
        "Extremes": column_extremes(x),
        "Tree": tree,
        "Tree-weighted": xmsa.linkage(x, "average", "minkowski", p=3, w=[1, 2, 3, 4, 5]),
        "Moments-weighted": xmsa.moments(x, weights=[1e12] * 2 + [1] * 12),
        "Tree-variables": xmsa.cluster_variables(x),
        "KChoice": xmsa.choose_k(x, tree, range(2, 5)),
        "PCA": xmsa.pca(x, 2, standardize=True),
        "PCA-zca": xmsa.pca(x, 3, whiten="zca"),
        "Composite": xmsa.composite(x, 1, bootstrap=40),
        "Factors": xmsa.factor(x, 1, method="ml"),
        "Rotation": xmsa.rotate(xmsa.pca(x, 2).loadings, "promax"),
        "KMO": xmsa.kmo(x),
        "Sphericity": xmsa.sphericity(x),
        "LeastSquares": xmsa.lstsq(x, y),
        "LinearModel": LinearModel(fit.outline, fit.slopes, fit.levels, fit.rest, True),
        "Regression": fit,
        "Regression-robust": fit.robust(x, y, "HC1"),
        "Anova": fit.anova(sequential=True),
        "Diagnostics": fit.diagnostics(x, y),
        "Ridge": (ridge := xmsa.ridge(x, y, [0, 0.1, 10])),
        "RidgePath": ridge.path,
        "PCR": (pcr := xmsa.pcr(x, y, "cv", folds=3)),
        "PCRPath": pcr.path,
        "Outline": fit.outline,
        "Design": design,
    }


def main():
    folder, (x, y) = FOLDER / f"v{_saving.VERSION}", data()
    folder.mkdir(exist_ok=True)
    for name, result in results(x, y).items():
        if (path := folder / f"{name}.npz").exists():
            continue
        xmsa.save(result, path)
        answers = offered(result, name, x, y, documented=True).items()
        digits = np.vectorize(lambda value: float(f"{value:.11g}"), otypes=[float])
        with np.errstate(invalid="ignore"):
            lines = [f"{json.dumps(key)}: {json.dumps(digits(value).tolist())}" for key, value in answers]
        path.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")
        print(path)


if __name__ == "__main__":
    main()
