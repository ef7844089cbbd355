"""What several test files need of the walk over batches."""

import operator

from xmsa._moments import Moments, fold, measure


def joint_moments(x, y=None, weights=None):
    """The moments of ``[x | y]``, read as a regression reads them."""
    return fold(x, lambda batch: measure(batch, Moments), operator.add, y, weights, paired=True)
