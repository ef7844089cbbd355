"""Write a file of each kind in the current format, with the answers that it must go on giving.

Run ``python -m tests.saved.write`` after adding a kind of result or raising the format version. Files that
exist are never touched: they stand for what users have saved.
"""

import importlib
import json
from pathlib import Path

import numpy as np
import pandas as pd

import xmsa
from tests.members import offered
from xmsa._results.schema import VERSION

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
    topics = sorted(path.parent.name for path in FOLDER.parent.glob("*/saved.py"))
    examples = [importlib.import_module(f"tests.{topic}.saved").examples(x, y) for topic in topics]
    return {name: result for some in examples for name, result in some.items()}


def main():
    folder, (x, y) = FOLDER / f"v{VERSION}", data()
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
