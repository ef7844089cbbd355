"""How far two partitions agree."""

import numpy as np


def _pairs_within(labels: np.ndarray) -> int:
    sizes = np.unique(labels, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2


def adjusted_rand(a: np.ndarray, b: np.ndarray) -> float:
    """Hubert and Arabie's index of two sets of labels from -1 up, in exact integers."""
    pairs = len(a) * (len(a) - 1) // 2
    in_a, in_b, in_both = map(_pairs_within, (a, b, a * (b.max() + 2) + b))
    if in_a == in_b == in_both:
        return 1.0
    return 2 * (pairs * in_both - in_a * in_b) / (pairs * (in_a + in_b) - 2 * in_a * in_b)
