"""The command line: reading files beside Polars and pandas, and whole commands beside a script."""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from .harness import Case, Contest, run

SCRIPT = """
import json, sys
import numpy as np, pandas as pd
x = pd.read_csv(sys.argv[1], index_col=0)
z = (x - x.mean()) / x.std()
{}
print(json.dumps(np.asarray(answer).tolist()))
"""
PCA = "from sklearn.decomposition import PCA; fit = PCA().fit(z); "
# Each command, what its JSON is checked by, and the same job in a script.
COMMANDS = {
    "cluster -k 5": ("heights", "import fastcluster; answer = fastcluster.linkage(z, 'average')[:, 2]"),
    "pca": ("eigenvalues", PCA + "answer = fit.explained_variance_"),
    "rank": ("eigenvalues", PCA + "answer = fit.explained_variance_; np.argsort(fit.transform(z) @ answer)"),
    "factor -n 2": (
        "uniquenesses",
        "import statsmodels.api as sm; answer = sm.Factor(z, 2).fit().uniqueness",
    ),
    "regress --target v0": (
        "params",
        "import statsmodels.api as sm; answer = sm.OLS(x.v0, sm.add_constant(x.iloc[:, 1:])).fit().params",
    ),
}


@functools.cache
def folder():
    return tempfile.TemporaryDirectory()


@functools.cache
def saved(n, p, ending, separator=","):
    """A file of n labelled rows, whose p columns share two factors."""
    import polars as pl

    generator = np.random.default_rng(0)
    x = (generator.normal(size=(n, 2)) @ generator.normal(size=(2, p)) + generator.normal(size=(n, p))).round(
        6
    )
    frame = pl.DataFrame(x, [f"v{j}" for j in range(p)]).insert_column(
        0, pl.Series("name", [f"r{i}" for i in range(n)])
    )
    path = Path(folder().name) / f"{n}-{p}-{ord(separator)}.{ending}"
    if ending == "csv":
        frame.write_csv(path, separator=separator, decimal_comma=separator == ";")
    else:
        {"parquet": frame.write_parquet, "xlsx": frame.write_excel, "npy": lambda to: np.save(to, x)}[ending](
            path
        )
    return path


def reading(n, p, ending, separator=","):
    import pandas as pd
    import polars as pl

    from xmsa.cli.reading.reader import read
    from xmsa.cli.reading.settings import Reading

    path, comma = saved(n, p, ending, separator), separator == ";"
    readers = {
        "csv": {
            "Polars": lambda: (
                pl.read_csv(path, separator=separator, decimal_comma=comma).drop("name").to_numpy()
            ),
            "pandas": lambda: pd.read_csv(path, sep=separator, decimal=".,"[comma], index_col=0).to_numpy(),
        },
        "parquet": {"Polars": lambda: pl.read_parquet(path).drop("name").to_numpy()},
        "xlsx": {"pandas": lambda: pd.read_excel(path, engine="calamine", index_col=0).to_numpy()},
        "npy": {"NumPy": lambda: np.load(path)},
    }
    return Contest(lambda: read(path, Reading()).values, readers[ending], np.testing.assert_array_equal)


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True).stdout


def command(arguments, n, p):
    path, (key, job) = saved(n, p, "csv"), COMMANDS[arguments]
    return Contest(
        lambda: json.loads(python("-m", "xmsa", *arguments.split(), path, "--json"))[key],
        {"a script": lambda: json.loads(python("-c", SCRIPT.format(job), path))},
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-4),
    )


def report(n, p):
    path = saved(n, p, "csv")
    return Contest(lambda: python("-m", "xmsa", "report", path, "-o", path.with_suffix(".html")))


FILES = [(500_000, 20, "csv"), (500_000, 20, "csv", ";"), (200_000, 20, "csv", " "), (200, 10_000, "csv")]
FILES += [(500_000, 20, "parquet"), (500_000, 20, "npy"), (10_000, 20, "xlsx")]
CASES = [
    *(
        Case(
            f"read {ending} {n:,} x {p:,}" + "".join(f", split by '{s}'" for s in rest),
            functools.partial(reading, n, p, ending, *rest),
        )
        for n, p, ending, *rest in FILES
    ),
    Case("xmsa --help", lambda: Contest(lambda: python("-m", "xmsa", "--help"))),
    Case("xmsa demo", lambda: Contest(lambda: python("-m", "xmsa", "demo"))),
    *(Case(f"xmsa {name}, 10,000 x 10", functools.partial(command, name, 10_000, 10)) for name in COMMANDS),
    Case("xmsa report, 30 x 10", functools.partial(report, 30, 10)),
    Case("xmsa report, 100,000 x 10", functools.partial(report, 100_000, 10)),
]

if __name__ == "__main__":
    run(CASES)
