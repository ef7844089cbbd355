"""What several test files need of the walk over batches."""

import operator

from xmsa._input.batches import reduce_batches
from xmsa._moments.results import Moments
from xmsa._moments.tables import measure


def joint_moments(x, y=None, weights=None):
    """The moments of ``[x | y]``, read as a regression reads them."""
    return reduce_batches(x, lambda batch: measure(batch, Moments), operator.add, y, weights, paired=True)
