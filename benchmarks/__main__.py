"""Runs every benchmark, each module in a process of its own, and sums up the results.

`--quick` takes under five minutes. `--publish` rewrites docs/benchmarks.md, and the results in
docs/performance.md.
"""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from .harness import HEADER, Row

ROOT = Path(__file__).resolve().parent.parent
#: Each module's title, and the cases of a quick run.
MODULES = {
    "linkage": ("Hierarchical clustering", r", (30|1,000) x|10,000 (x 10$|ratings)|digits"),
    "neighbors": ("Neighbours", r"5,000 queries"),
    "trees": ("After the tree", r"profile"),
    "distances": ("Distances, and measures of a tree", r"^pdist .* x 10$|^silhouette"),
    "metrics": ("Mixed tables, gaps and further metrics", r"jensenshannon"),
    "moments": ("Moments and scaling", r"2,000,000 x 20|Dask"),
    "gaps_and_batches": ("Missing values, small batches and small tensors", r"zscore"),
    "stacks": ("Stacks of matrices", r"float32$"),
    "decomposition": ("PCA and factor analysis", r"2,000,000 x 20"),
    "components": ("PCA of embeddings and of many columns", r"float32, all"),
    "questionnaires": ("Questionnaires", r"2,800"),
    "regression": ("Regression", r"200,000 x 40$"),
    "formulas": ("Formulas and robust errors", r"HAC"),
    "shrinkage": ("PLS, stepwise selection and ridge", r"stepwise"),
    "adapters": ("Estimators, modules and saving", r"^(save|load)"),
    "plots": ("Plots", r"30"),
    "cli": ("Command line", r"help"),
    "survey": ("Shapes that nothing was tuned to", r"usual .* float64|digits"),
}
PACKAGES = ["numpy", "numba", "scipy", "scikit-learn", "torch", "fastcluster", "quitefastmst", "statsmodels"]
#: The cases that the performance page shows.
HEADLINES = Path(__file__).with_name("headlines.txt").read_text("utf-8").splitlines()
GENERATED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
NOTICED = 0.010  # Seconds below which a call counts as instant.


def output_of(module, *arguments):
    """Run a benchmark module, showing its output as it comes, and return that."""
    command, lines = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)], []
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        sys.exit(f"benchmarks.{module} failed.")
    return "".join(lines).strip()


def machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    cpu = named[1] if named else platform.processor()
    return (
        f"{cpu}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}; {versions}."
    )


def table(rows):
    return "\n".join([HEADER, *(row.markdown() for row in rows)])


def overview(rows):
    noticed = [row for row in rows if row.peer and row.alike and max(row.ours, row.theirs) > NOTICED]
    mean = statistics.geometric_mean(row.ratio for row in noticed)
    return (
        f"Over the {len(noticed)} cases of like work in which xmsa or its peer takes more than 10 ms, the "
        f"geometric mean of the speed-up is **{mean:.1f}x**, and xmsa is slower in "
        f"{sum(row.ratio < 1 for row in noticed)}."
    )


def publish(results, new_processes):
    rows = {row.name: row for part in results.values() for row in part}
    shown = [
        table(rows[name] for name in HEADLINES),
        overview(rows.values()),
        "## First calls",
        new_processes,
    ]
    page = ROOT / "docs/performance.md"
    text = "\n\n".join([machine(), *shown])
    page.write_text(GENERATED.sub(lambda _: f"\n{text}\n\n", page.read_text("utf-8")), encoding="utf-8")
    opening = (
        "Written by `python -m benchmarks --publish`. The method is under [Performance](performance.md)."
    )
    sections = [f"## {title}\n\n{table(part)}" for title, part in results.items()]
    (ROOT / "docs/benchmarks.md").write_text(
        "\n\n".join(["# All benchmarks", opening, *sections]) + "\n", "utf-8"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="a sample of the cases")
    mode.add_argument("--publish", action="store_true", help="rewrite the published results")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the results; modules found there are not run again"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, results = (options.keep or Path(scratch)).resolve(), {}
        folder.mkdir(parents=True, exist_ok=True)
        for module, (title, sample) in MODULES.items():
            if not (record := folder / f"{module}.jsonl").exists():
                print(f"\n## {title}\n", flush=True)
                (partial := Path(scratch, "partial")).write_text("")
                output_of(module, *[sample, "--budget", 0.1] * options.quick, "--record", partial)
                record.write_text(partial.read_text())
            results[title] = [Row(**json.loads(line)) for line in record.read_text().splitlines()]
        if not (processes := folder / "processes.md").exists():
            print("\n## New processes\n", flush=True)
            parts = (
                [output_of("processes", "--quick")]
                if options.quick
                else map(output_of, ["processes", "streaming"])
            )
            processes.write_text("\n\n".join(parts))
        new_processes = processes.read_text()

    rows = [row for part in results.values() for row in part]
    print(f"\n{machine()}\n\n{overview(rows)}")
    if options.publish:
        publish(results, new_processes)


if __name__ == "__main__":
    main()
