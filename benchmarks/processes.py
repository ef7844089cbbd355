"""What only a new process shows: whole scripts with one call, and the wait after Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np

from . import data, real_data
from .harness import best_time, prepare, seconds

START = """
import time, numpy as np
from benchmarks import data
def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
"""
SCRIPT = "import numpy as np\nx = np.load({path!r})\n{call}"
PRODUCTS = (
    "import fastcluster\nx = x / np.linalg.norm(x, axis=1, keepdims=True)\n"
    "d = np.concat([1 - row[i + 1 :] for k in range(0, len(x), 512)"
    " for i, row in enumerate(x[k : k + 512] @ x[k:].T)], dtype=float)\n"
    "fastcluster.linkage(d, 'average', preserve_input=False)"
)
WARD_BY_PRODUCTS = (
    "import fastcluster\nd = np.concat([np.sqrt(np.maximum(2 - 2 * row[i + 1 :], 0))"
    " for k in range(0, len(x), 512) for i, row in enumerate(x[k : k + 512] @ x[k:].T)], dtype=float)\n"
    "fastcluster.linkage(d, 'ward', preserve_input=False)"
)
# The rows have unit length. Importing torch for its topk would take longer than that saves.
TOP_TEN = "[np.argpartition(x[k : k + 512] @ x.T, -11)[:, -11:].copy() for k in range(0, len(x), 512)]"


def linking(method):
    return f"linkage(x, {method!r})", f"import fastcluster\nfastcluster.linkage(x, {method!r})"


#: Each job's input, xmsa's call and the peer's script.
FIRST_CALLS = {
    "linkage average, 3,000 x 200": (lambda: data.clustered(3000, 200), *linking("average")),
    "linkage ward, 9,000 x 12": (lambda: data.clustered(9000, 12), *linking("ward")),
    "linkage average, 9,000 x 12": (lambda: data.clustered(9000, 12), *linking("average")),
    "linkage average, 20,000 x 384 embeddings, cosine": (
        real_data.embeddings,
        "linkage(x, 'average', 'cosine')",
        PRODUCTS,
    ),
    "linkage ward, 20,000 x 384 embeddings": (real_data.embeddings, "linkage(x, 'ward')", WARD_BY_PRODUCTS),
    "10 neighbours, 20,000 x 384 embeddings": (real_data.embeddings, "neighbors(x, k=10)", TOP_TEN),
    "pca, 20,000 x 384 embeddings": (
        real_data.embeddings,
        "pca(x)",
        "from sklearn.decomposition import PCA\nPCA().fit(x)",
    ),
    "ols, 2,000,000 x 20": (
        lambda: data.clustered(2_000_000, 21),
        "ols(x[:, 1:], x[:, 0])",
        "from sklearn.linear_model import Ridge\nRidge(0).fit(x[:, 1:], x[:, 0])",
    ),
}


def python(program, **environment):
    return subprocess.check_output([sys.executable, "-c", program], env=os.environ | environment)


def script_time(path, call, **environment):
    """The better of two runs, unless the first is long."""
    return best_time(lambda: python(SCRIPT.format(path=path, call=call), **environment), 0)[0]


def cold_time(path, call):
    def run():
        with tempfile.TemporaryDirectory() as cache:
            python(SCRIPT.format(path=path, call=call), NUMBA_CACHE_DIR=cache)

    return best_time(run, 0)[0]


def first_calls(every):
    prepare()
    imports = min(float(python(START + "print(timed(lambda: __import__('xmsa')))")) for _ in range(5))
    print(
        f"Whole scripts with one call, imports included. `import xmsa` adds {seconds(imports)} to NumPy's.\n"
    )
    print("| Script | Empty cache | Warm cache | Without kernels | With the peer |\n|" + "---|" * 5)
    for name, (make, call, peer) in list(FIRST_CALLS.items())[::every]:
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := f"{folder}/x.npy", make())
            ours = f"import xmsa\nxmsa.{call}"
            portable = f"import xmsa\nwith xmsa.kernel_policy('never'): xmsa.{call}"
            times = cold_time(path, ours), *(script_time(path, script) for script in (ours, portable, peer))
        print(f"| {name} | " + " | ".join(map(seconds, times)) + " |", flush=True)


def compiling():
    times = []
    for method, p in (("ward", 384), ("average", 10), ("single", 2)):
        with tempfile.TemporaryDirectory() as cache:
            call = f"timed(lambda: xmsa.linkage(x, {method!r}))"
            program = f"import xmsa\nx = data.clustered(6000, {p})\n"
            program += f"with xmsa.kernel_policy('always'): print({call} - {call})"
            taken = float(python(START + program, NUMBA_CACHE_DIR=cache))
        times.append(f"{seconds(taken)} for {method} in {p} columns")
    print(f"\nCompiling all that one linkage needs takes {', '.join(times)}.")


def interrupts():
    waits = []
    for method in ("ward", "average", "single", "centroid"):
        program = (
            # A job in the background inherits a deaf ear for Ctrl-C.
            "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "import xmsa\nx = data.noise(200_000, 64)\n"
            "xmsa.warm_up()\nprint(flush=True)\n"
            f"try: xmsa.linkage(x, {method!r})\nexcept KeyboardInterrupt: print(flush=True)"
        )
        with subprocess.Popen([sys.executable, "-c", START + program], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(1)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            process.stdout.readline()
            waits.append(time.perf_counter() - start)
    print(f"\nCtrl-C stopped four linkages of 200,000 x 64 within {seconds(max(waits))}.")


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    first_calls(every=3 if quick else 1)
    if not quick:
        compiling()
        interrupts()
