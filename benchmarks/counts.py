"""The cost on CuPy that can be counted without a card: launches, waits, and the compiling of a first call.

The jobs run on the stand-in of the tests, as on an 80 GB card. NVRTC is the real one, and needs no card.
"""

import argparse
import functools
import re
import sys
import time

import xmsa
from tests import cupy_on_cpu

from . import data

CARD_MEMORY = 80 * 10**9
COLUMNS = ["Case", "Launches", "Downloads", "Uploads", "Distinct kernels", "Those with CUB", "NVRTC"]


def linkage(method, n, metric="euclidean", make=data.clustered):
    def job(x):
        return xmsa.linkage(x, method, metric)

    return f"{method} linkage, {metric}, {n:,} x 32", (job, lambda: make(n, 32))


def table():
    return data.clustered(20_000, 32)


CASES = dict(
    [
        *(linkage(method, 3000) for method in ("average", "complete", "weighted", "ward", "single")),
        linkage("average", 3000, "cosine", data.embeddings),
        *(linkage(method, 1500) for method in ("centroid", "median")),
    ]
) | {
    "average linkage, the 1,000 points i²": (lambda x: xmsa.linkage(x, "average"), lambda: data.chain(1000)),
    "cdist, 1,000 x 20,000 x 32": (lambda x: xmsa.cdist(x[:1000], x), table),
    "zscore, 20,000 x 32": (xmsa.zscore, table),
    "pca, 20,000 x 32": (xmsa.pca, table),
    "factor with 3 factors, 20,000 x 32": (lambda x: xmsa.factor(x, 3), table),
    "ols with standard errors, 20,000 x 31": (lambda x: xmsa.ols(x[:, 1:], x[:, 0]).stderr, table),
}


@functools.cache
def compile_time(kernel):
    """The CPU seconds that NVRTC takes for an H100, with the options that CuPy gives it."""
    from cupy.cuda.compiler import compile_using_nvrtc

    start = time.process_time()
    compile_using_nvrtc(kernel.source, (*kernel.options, "-ftz=true"), arch="90")
    return time.process_time() - start


def count(job, rows):
    import cupy

    x = cupy.asarray(rows)
    with cupy_on_cpu.device_memory(CARD_MEMORY), cupy_on_cpu.counting() as counts:
        job(x)
    cupy.get_default_memory_pool().free_all_blocks()
    return counts


def row(name, counts, with_nvrtc):
    with_cub = sum(kernel.uses_cub for kernel in counts.kernels)
    numbers = counts.launches, counts.downloads, counts.uploads, len(counts.kernels), with_cub
    compiling = f"{sum(map(compile_time, counts.kernels)):.1f} s" if with_nvrtc else ""
    return "| " + " | ".join([name, *(f"{number:,}" for number in numbers), compiling]) + " |"


def details(counts, with_nvrtc):
    for kernel, launches in counts.kernels.most_common():
        compiling = f"{compile_time(kernel):5.2f} s" if with_nvrtc else ""
        yield f"{launches:8,} {compiling} {kernel.name}"
    for routine, calls in counts.routines.most_common():
        yield f"{calls:8,} {routine} (compiled already)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="count the cases whose name matches this regex"
    )
    parser.add_argument("--float32", action="store_true", help="in place of float64")
    parser.add_argument("--no-nvrtc", dest="nvrtc", action="store_false", help="do not time the compiler")
    parser.add_argument("--details", action="store_true", help="list the launches of each kernel")
    options = parser.parse_args()
    if reason := cupy_on_cpu.missing():
        sys.exit(reason)
    cupy_on_cpu.enable()
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
    for name, (job, make) in CASES.items():
        if re.search(options.pattern, name):
            counts = count(job, make().astype("float32" if options.float32 else "float64"))
            print(row(name, counts, options.nvrtc), flush=True)
            if options.details:
                print(*details(counts, options.nvrtc), sep="\n")


if __name__ == "__main__":
    main()
