"""A short way for PLS of a large table: its cross-products, however ill-conditioned they are.

The first components stay in the strong directions, which the products resolve. Whether they did is checked
afterwards, so this is only for rows that can be read again.
"""

import math
from dataclasses import dataclass, replace

from .._arrays.core import namespace
from .._arrays.floats import largest, ratio
from .._arrays.linalg import column_norms, identity, matmul, squared_spectral_norm, upper_cholesky
from .._arrays.types import Array
from .._input.batches import Batch
from .._moments.floats import diagonal, eps_of, zero_out
from .._moments.results import Moments
from .._moments.tables import measure
from .._runtime import thresholds
from .paths import NestedFits
from .solvers.qr import QRSummary, gap
from .variables import Variables

#: The relative error that the products may leave in the coefficients and the squared errors.
_TOLERATED = {"float64": 1e-9, "float32": 1e-6}


class NeedsQR(Exception):
    """The cross-products will not do."""


@dataclass(frozen=True)
class Products:
    """The centred, weighted cross-products of ``[x | y]``, in the widest float. ``a + b`` merges them."""

    matrix: Array
    variables: Variables

    @classmethod
    def of(cls, rows: Batch) -> "Products":
        n, p = rows.x.shape
        if (
            rows.has_gradient
            or n <= p
            or n * p <= thresholds.PLS_PRODUCT_ENTRIES
            or rows.blocks[1].shape[1] > p
        ):
            raise NeedsQR
        joint = measure(rows, Moments, widest=True)
        if joint.unit is not None:
            raise NeedsQR
        return cls(joint.products, Variables.of_batch(rows, joint))

    def __add__(self, other: "Products") -> "Products":
        xp, a, b = namespace(self.matrix), self.variables, other.variables
        both = a + b
        between = xp.concat([gap(a.x, b.x), gap(a.y, b.y)], axis=1)
        weight = a.total_weight * (b.total_weight / both.total_weight)
        matrix = self.matrix + other.matrix + between.T * (between * weight)
        return Products(zero_out(matrix, xp.concat([both.x.products, both.y.products]) == 0), both)

    def factored(self) -> QRSummary:
        """Cholesky's factor, of a diagonal raised by its rounding errors if the products are singular."""
        xp, width, eps = namespace(self.matrix), self.matrix.shape[0], eps_of(self.matrix)
        squares = diagonal(self.matrix)
        for shift in (0.0, 4 * math.sqrt(width) * eps):
            raised = identity(width, squares) * xp.where(squares > 0, shift * squares, 1.0)
            if (upper := upper_cholesky(self.matrix + raised)) is not None:
                return replace(QRSummary.of_root(self.variables, upper, "cholesky"), error=eps + shift)
        raise NeedsQR


def require_resolved(summary: QRSummary, fits: NestedFits) -> None:
    """Refuse `fits` to `factored` products if they reach into directions or residuals that rounding hides."""
    variables = summary.variables
    directions = variables.x_norms()[:, None] * fits.directions
    terms = column_norms(matmul(directions, fits.effects)) + variables.y_norms()
    cancellation = largest(ratio(terms, fits.residual_norms[-1, :]))
    condition = max(squared_spectral_norm(directions), cancellation * cancellation)
    if not summary.error * condition <= _TOLERATED[variables.precision]:
        raise NeedsQR
