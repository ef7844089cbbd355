"""What only a new process shows: imports, first calls, its peak memory, and the wait after Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import time

from .harness import seconds

START = """
import resource, sys, time, numpy as np
from benchmarks import data
def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
"""
FIRST_CALLS = {
    "linkage ward, 1,000 x 10": ("(1000, 10)", "xmsa.linkage(x, 'ward')"),
    "linkage ward, 20,000 x 10": ("(20_000, 10)", "xmsa.linkage(x, 'ward')"),
    "linkage average, 20,000 x 10": ("(20_000, 10)", "xmsa.linkage(x)"),
    "pdist, 10,000 x 10": ("(10_000, 10)", "xmsa.pdist(x)"),
    "pca, 100,000 x 20": ("(100_000, 20)", "xmsa.pca(x)"),
    "pca, 2,000,000 x 20": ("(2_000_000, 20)", "xmsa.pca(x)"),
    "ols, 2,000,000 x 20": ("(2_000_000, 20)", "xmsa.ols(x, x[:, 0] ** 2)"),
    "zscore, 2,000,000 x 20": ("(2_000_000, 20)", "xmsa.zscore(x)"),
}
LIMITS = {
    "average, 20,000 x 32, memory_limit = 200 MB": (20_000, "average", 200e6),
    "complete, 20,000 x 32, memory_limit = 200 MB": (20_000, "complete", 200e6),
    "ward, 100,000 x 32, no limit": (100_000, "ward", None),
    "average, 100,000 x 32, no limit": (100_000, "average", None),
    "average, 100,000 x 32, memory_limit = 500 MB": (100_000, "average", 500e6),
}


def numbers(program, **environment):
    command = [sys.executable, "-c", START + program]
    return [float(word) for word in subprocess.check_output(command, env=os.environ | environment).split()]


def first_calls(every):
    imports = min(numbers("print(timed(lambda: __import__('xmsa')))")[0] for _ in range(5))
    print(f"`import xmsa` adds {seconds(imports)} to NumPy's import.\n")
    print("| Call | First, cold cache | First, warm cache | Second |\n|---|---|---|---|")
    for name, (shape, call) in list(FIRST_CALLS.items())[::every]:
        program = (
            f"import xmsa\nx = data.clustered{shape}\nprint(timed(lambda: {call}), timed(lambda: {call}))"
        )
        with tempfile.TemporaryDirectory() as cache:
            (cold, _), warm = (numbers(program, NUMBA_CACHE_DIR=cache) for _ in range(2))
        print(f"| {name} | " + " | ".join(map(seconds, (cold, *warm))) + " |", flush=True)


def memory():
    print("\n| Linkage | Time | Peak of the process | Of which the call added |\n|---|---|---|---|")
    for name, (n, method, limit) in LIMITS.items():
        taken, before, after = numbers(
            f"import xmsa\nxmsa.linkage(data.clustered(4000, 32), {method!r})\n"
            f"x = data.clustered({n}, 32)\nbefore = peak()\n"
            f"print(timed(lambda: xmsa.linkage(x, {method!r}, memory_limit={limit})), before, peak())"
        )
        print(
            f"| {name} | {seconds(taken)} | {after / 1e6:.0f} MB | {(after - before) / 1e6:.0f} MB |",
            flush=True,
        )


def interrupts():
    waits = []
    for method in ("ward", "average", "single", "centroid"):
        program = (
            # A job in the background inherits a deaf ear for Ctrl-C.
            "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "import xmsa\nx = data.noise(200_000, 64)\n"
            f"xmsa.linkage(x[:4000], {method!r}, memory_limit=3e7)\nprint(flush=True)\n"
            f"try: xmsa.linkage(x, {method!r})\nexcept KeyboardInterrupt: print(flush=True)"
        )
        with subprocess.Popen([sys.executable, "-c", START + program], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(2)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            process.stdout.readline()
            waits.append(time.perf_counter() - start)
    print(f"\nCtrl-C stopped four linkages of 200,000 x 64 within {seconds(max(waits))}.")


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    first_calls(every=3 if quick else 1)
    if not quick:
        memory()
        interrupts()
