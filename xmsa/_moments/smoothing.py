"""Making a slightly indefinite matrix, of pairwise or rounded correlations, fit for analysis."""

import dataclasses

from .._arrays.core import detach, namespace
from .._arrays.floats import reciprocal, root
from .._arrays.linalg import matmul
from .._errors import InputError, warn
from .._runtime.threads import serial_blas
from .floats import EPS, diagonal, rescale, resolves, zero_out
from .results import Moments

#: What a negative eigenvalue is raised to.
_FLOOR = 1e-10
#: Smoothing may change a correlation by up to this: more if it is pairwise, since then it is no typing error.
_LARGEST_CHANGE = 0.1
_LARGEST_PAIRWISE_CHANGE = 0.25


def smoothed(summary: Moments, *, correlations: bool = True, floor: float = _FLOOR) -> Moments:
    """Plain, positive semi-definite `Moments` with the means and variances of `summary`, or else an error.

    Of pairwise moments they keep the `correlations`, or else the covariances: neither implies the other.
    Negative eigenvalues of the correlations are raised to the `floor`, and the diagonal is scaled back to 1.
    """
    if summary.corr_root is not None:
        return summary
    xp, norms = namespace(summary.center), root(diagonal(summary.products))
    limit = _LARGEST_CHANGE if summary.pairs is None else _LARGEST_PAIRWISE_CHANGE
    if summary.pairs is not None:
        products = rescale(summary.pairs._correlations(), norms) if correlations else summary.products
        summary = dataclasses.replace(summary, products=(products + products.T) / 2, pairs=None)
    p, products = norms.shape[0], zero_out(summary.products, summary.constant)
    if resolves(products, 0):
        return summary
    corr = rescale(products, reciprocal(norms))
    with serial_blas(p, corr):
        values, vectors = xp.linalg.eigh(corr)
        smallest, largest = float(detach(values[0])), float(detach(values[-1]))
        if smallest >= -4 * p**0.5 * EPS[summary.precision] * largest:
            return summary
        raised = matmul(vectors * xp.where(values < floor, floor, values), vectors.T)
    smooth = zero_out(rescale(raised, reciprocal(root(diagonal(raised)))), summary.constant)
    change = float(xp.max(xp.abs(detach(smooth - corr))))
    if change > limit:
        raise InputError(
            "x",
            "The correlations of {argument} are far from positive semi-definite: an eigenvalue is "
            "{smallest:.3g}, and smoothing would change one by {change:.2g}. Check the entries of a matrix; "
            "of a table, leave out the columns with the most gaps.",
            smallest=smallest,
            change=change,
        )
    warn(
        "The correlations of {argument} have a negative eigenvalue, {smallest:.3g}, as pairwise or rounded "
        "ones can. They were smoothed, which changed none by more than {change:.2g}.",
        argument="x",
        smallest=smallest,
        change=change,
    )
    products = rescale(smooth, norms)
    return dataclasses.replace(summary, products=(products + products.T) / 2)
