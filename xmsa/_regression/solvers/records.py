"""What goes into a solver, and what comes out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..._arrays.core import namespace
from ..._arrays.types import Array
from ..._input.batches import Batch
from ..variables import Variables

if TYPE_CHECKING:
    from .qr import QRSummary

#: What a user may ask for.
Solver = Literal["auto", "normal", "qr", "svd"]
#: What may have run.
Method = Literal["cholesky", "qr", "svqb", "eigh", "svd", "dual-cholesky", "dual-qr"]


class Gram(NamedTuple):
    """The centred, weighted cross-products of ``[x | y]``. With many responses, only the rows of x."""

    matrix: Array
    variables: Variables

    @property
    def is_whole(self) -> bool:
        return self.matrix.shape[0] == self.matrix.shape[1]


class TrainingData(NamedTuple):
    """The data of a fit, in whichever forms are at hand. Only `rows` allow refinement."""

    rows: Batch | None = None
    gram: Gram | None = None
    qr: "QRSummary | None" = None


@dataclass(frozen=True)
class Specification:
    """What to solve. `alpha` is ridge's penalty, or None; `inference` asks for an accurate whitener."""

    intercept: bool = True
    solver: Solver = "auto"
    min_norm: bool = True
    inference: bool = False
    alpha: Any = None
    standardize: bool = False

    def scale(self, variables: Variables) -> Array | None:
        """What ridge divides the columns by, if anything."""
        if not self.standardize:
            return None
        norms = variables.x_norms()
        return namespace(norms).where(norms > 0, norms / variables.total_weight**0.5, 1.0)

    def penalty(self, variables: Variables) -> Array:
        """The factor of each squared coefficient in what ridge minimises."""
        center, scale = variables.x.center, self.scale(variables)
        return self.alpha * (namespace(center).ones_like(center) if scale is None else scale * scale)


class Triangle(NamedTuple):
    """The problem ``r @ coef = effects`` for the `kept` columns, and the norms of its residuals."""

    kept: np.ndarray
    r: Array
    inverse: Array
    effects: Array
    residual_norms: Array
    #: Estimates of the relative errors of ``r.T @ r`` in its weakest direction, and of the squared residuals.
    error: float
    rss_error: float
    variables: Variables
    method: Method
    #: ``inverse @ effects``, if that is at hand.
    slopes: Array | None = None


class Solution(NamedTuple):
    """Slopes (p, m) and intercepts (m,), with what inference needs. Arrays are of the widest float.

    The first six fields are those of a `LinearModel`.
    """

    variables: Variables
    slopes: Array
    intercepts: Array
    residual_norms: Array
    has_intercept: bool
    method: Method
    #: Without the intercept.
    rank: int
    #: (p, rank): it makes the centred columns orthonormal. A wide problem of full rank gets (p, 0).
    whitener: Array
    #: (rank, m): the responses in that basis.
    effects: Array
    #: (p + 1,): the parameters that the data do not determine, intercept first.
    aliased: Any
    #: The trace of the hat matrix, without the intercept.
    df: Any
    #: Estimates of the relative errors of the slopes, and of the squared residuals.
    error: float = 0.0
    rss_error: float = 0.0
    #: The `Dependence.null_space` of a tall problem, if inference needs it.
    null_space: Array | None = None
