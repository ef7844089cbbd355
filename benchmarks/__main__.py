"""Runs every benchmark, each module in a process of its own, and sums up the results.

`--quick` takes under five minutes. `--publish` rewrites the results in docs/performance.md.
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
    "linkage": ("Hierarchical clustering", r", (30|1,000) x|10,000 (x 10$|ratings|precomputed)"),
    "distances": ("Distances, and measures of a tree", r"^pdist .* x 10$|^silhouette"),
    "moments": ("Moments and scaling", r"2,000,000 x 20|Dask"),
    "decomposition": ("PCA and factor analysis", r"2,000,000 x 20"),
    "regression": ("Regression", r"200,000 x 40$"),
    "adapters": ("Estimators, modules and saving", r"^(save|load)"),
    "plots": ("Plots", r"30"),
    "cli": ("Command line", r"help"),
    "survey": ("Shapes that nothing was tuned to", r"usual .* float64|digits"),
}
PACKAGES = ["numpy", "numba", "scipy", "scikit-learn", "torch", "fastcluster", "quitefastmst", "statsmodels"]
CHART = r", 20,000 x (10|128|384.*)$|^pdist (eucl|city).* 10,000 x 128$|^(?!.*against).* 500,000 x 128"
RESULTS = "## CPU results"  # The page is rewritten from this heading on.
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
    contests = sorted((row for row in rows if row.peer), key=lambda row: row.ratio)
    # An adapter's overhead is timed against xmsa's own function, which is no peer.
    slow = [row for row in contests if max(row.ours, row.theirs) > NOTICED and "overhead" not in row.name]
    mean = statistics.geometric_mean(row.ratio for row in slow)
    losses = [
        row
        for row in contests
        if row.ratio < (row.target if "overhead" in row.name else max(1, row.target or 0))
    ]
    return (
        f"Over the {len(slow)} cases in which xmsa or its peer takes more than 10 ms, the geometric mean of "
        f"the speed-up is **{mean:.1f}x**, and xmsa is slower in {sum(r.ratio < 1 for r in slow)}.\n\n"
        f"### Every loss and missed target, worst first\n\n{table(losses)}"
    )


def draw_chart(rows, path):
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.peer and row.target and re.search(CHART, row.name)][::-1]
    figure = Figure(figsize=(8, 0.26 * len(rows) + 0.8), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh([row.name for row in rows], [row.ratio - 1 for row in rows], left=1, color="#3b7dbf")
    ax.bar_label(bars, [f"{float(f'{row.ratio:.2g}'):g}x {row.peer}" for row in rows], padding=3, fontsize=8)
    ax.set(
        xscale="log", xlabel="Speed-up over the fastest peer", xlim=(1, 4 * max(row.ratio for row in rows))
    )
    ax.set_xticks(ticks := [1, 2, 5, 10, 20, 50], [f"{tick}x" for tick in ticks])
    ax.margins(y=0.01)
    ax.tick_params(labelsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="a sample of the cases")
    mode.add_argument("--publish", action="store_true", help="rewrite the results in docs/performance.md")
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
        page = ROOT / "docs/performance.md"
        opening = page.read_text("utf-8").partition(RESULTS)[0] + RESULTS
        sections = [f"### {title}\n\n{table(part)}" for title, part in results.items()]
        blocks = [opening, machine(), overview(rows), "### First calls", new_processes, *sections]
        page.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
        draw_chart(rows, ROOT / "docs/images/speed.png")


if __name__ == "__main__":
    main()
