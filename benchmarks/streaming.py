"""Fits 20 GB of batches, and reports the most memory that the process ever held."""

import resource
import sys
import time

import numpy as np

import xmsa

ROWS, COLUMNS, BATCHES = 125_000, 100, 200


def main():
    base = np.random.default_rng(0).normal(size=(ROWS, COLUMNS))
    drift = np.linspace(1e6, 1e6 + 1, BATCHES)
    start = time.perf_counter()
    result = xmsa.moments(base + offset for offset in drift)
    elapsed = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    # The law of total covariance gives the answer without the rows.
    expected = (np.cov(base.T, bias=True) + drift.var()) * result.n / (result.n - 1)
    np.testing.assert_allclose(result.cov, expected, rtol=0, atol=1e-10)
    size = BATCHES * base.nbytes
    print(
        f"Making {size / 1e9:.0f} GB of batches and taking their moments took {elapsed:.1f} s, "
        f"in at most {peak / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    main()
