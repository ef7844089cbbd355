"""What needs a regression's rows again: leverage, influence, and robust covariances."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._arrays.autograd import detach, root
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import spans
from .._arrays.linalg import column_norms, matmul, squared_norms
from .._arrays.namespace import device, namespace, widen
from .._arrays.transfer import from_host
from .._arrays.types import Array
from .._input.batches import Batch
from .._input.frames import row_names
from .._input.names import column_order, require_same_rows
from .._moments.floats import EPS, eps_of
from .._results.affine import affine
from .._results.new_rows import new_rows
from .._runtime.memory import require_memory
from .._runtime.threads import parallel_map
from .arithmetic import quotient
from .model import LinearModel, per_response, rounded
from .reports import Diagnostics

T = TypeVar("T")

ROBUST = ("HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class Hat:
    """A fit's hat matrix: `whitener` makes its columns orthonormal. `df` is that of the residuals."""

    model: LinearModel
    whitener: Array
    rank: int
    df: float

    def basis(self, rows: Array) -> Array:
        """`rows` in coordinates in which the weighted design, intercept first, is orthonormal."""
        outline, xp = self.model.outline, namespace(rows)
        if not self.model.has_intercept:
            return affine(rows, self.whitener)
        p, whitener = outline.p, xp.concat([xp.zeros_like(self.model.slopes[:, :1]), self.whitener], axis=1)
        first = xp.ones_like(outline.center[:1]) / outline.total_weight**0.5
        add = xp.concat([first, -matmul(outline.remainder[:p], self.whitener)])
        return affine(rows, whitener, subtract=outline.center[:p], add=add)

    def each_tile(self, function: Callable[[slice], T], x: Array) -> list[T]:
        items = 2**17 if isinstance(x, np.ndarray) else 2**24
        return parallel_map(function, spans(x.shape[0], max(items // x.shape[1], 2 * self.rank)), x)

    def mean_variances(self, x: Array, meat: Array) -> Array:
        """The variance of each row's fitted mean: per unit of error variance, or under a robust `meat`."""
        xp = namespace(x)

        def tile(rows: slice) -> Array:
            basis = self.basis(x[rows, :])
            if meat is None:
                return squared_norms(basis)[:, None]
            return xp.vecdot(matmul(basis, meat), basis).T

        return xp.concat(self.each_tile(tile, x))

    def _leverage(self, squares: Array, weights: Array) -> Array:
        """Leverages from the squared lengths of the `basis`, with those that round to 1 made exactly 1."""
        xp = namespace(squares)
        leverage = squares if weights is None else squares * weights
        return xp.where(leverage > 1 - EPS[self.model.outline.precision] ** (2 / 3), 1.0, leverage)

    def _precisions(self, batch: Batch) -> Array:
        """The weights as a column, unless they count repeated rows: each repeat then has the weight 1."""
        return None if batch.weights is None or self.model.outline.repeated else batch.weights[:, None]

    def _training_rows(self, x: Any, y: Any, weights: Any) -> tuple[Batch, Array, Array]:
        """The checked rows, their fitted values and their residuals. They must be the fit's own."""
        model, outline = self.model, self.model.outline
        outline._require_mean()
        require_same_rows(y, "y", x)
        require_same_rows(weights, "weights", x)
        matrix = new_rows(x, "x", like=model.slopes, width=outline.p, columns=model.columns)
        if y is None:
            raise TypeError("y is missing. Pass the x and y of the fit.")
        batch, xp = Batch.of(matrix, y, weights), namespace(matrix)
        responses = batch.blocks[1]
        if (
            order := column_order(batch.responses, model.responses, "y and the fitted responses")
        ) is not None:
            responses = xp.take(responses, from_host(order, matrix), axis=1)
        if responses.shape[1] != (m := model.slopes.shape[1]):
            raise ValueError(f"y has {responses.shape[1]} column(s), but the fit has {m}. Pass the same y.")
        fitted = xp.concat(self.each_tile(lambda rows: model._predict(widen(matrix[rows, :]))[0], matrix))
        residuals = widen(responses) - fitted
        batch.require_finite(xp.sum(residuals))

        w = batch.weights
        n = matrix.shape[0] if w is None else int(xp.count_nonzero(w))
        rest = column_norms(residuals if w is None else residuals * xp.sqrt(w)[:, None])
        size = xp.abs(outline.center) * outline.total_weight**0.5 + outline.norms
        reach = size[outline.p :] + matmul(size[: outline.p], xp.abs(model.slopes))
        slack = 1e-3 * model.rest + math.sqrt(EPS[outline.precision]) * outline.norms[outline.p :]
        total = matrix.shape[0] if w is None else float(xp.sum(detach(w)))
        as_many = math.isclose(total, outline.count or 0, rel_tol=1e-5) if outline.repeated else n == model.n
        if not as_many or not bool(xp.all(xp.abs(rest - model.rest) <= slack + 64 * eps_of(size) * reach)):
            raise ValueError(
                f"These {n} rows do not have the residuals of the {model.n} that were fitted. "
                "Pass the same x, y and weights as to ols()."
            )
        return batch, fitted, residuals

    def diagnostics(self, x: Any, y: Any, weights: Any) -> Diagnostics:
        model, outline = self.model, self.model.outline
        with quiet_overflow():
            batch, fitted, residuals = self._training_rows(x, y, weights)
            xp, w = namespace(fitted), self._precisions(batch)
            if self.df == 0:
                leverage = xp.ones_like(fitted[:, :1]) if w is None else xp.astype(w > 0, fitted.dtype)
            else:
                leverage = self._leverage(self.mean_variances(batch.x, None), w)
            sigma = model.rest / math.sqrt(self.df or 1)
            error = sigma * root(1 - leverage)
            standardized = quotient(residuals if w is None else residuals * root(w), error)
            standardized = xp.where(error == 0, math.nan, standardized)
            squares = standardized * standardized
            without = root((self.df - squares) / (self.df - 1)) if self.df > 1 else squares * math.nan
            studentized = quotient(standardized, without)
            cooks = quotient(squares * leverage, self.rank * (1 - leverage))
        fitted, residuals, standardized, studentized, cooks = (
            per_response(values, outline) for values in (fitted, residuals, standardized, studentized, cooks)
        )
        leverage, names = rounded(leverage[:, 0], outline), tuple(model._response_names())
        return Diagnostics(fitted, residuals, leverage, standardized, studentized, cooks, row_names(x), names)

    def meat(self, x: Any, y: Any, weights: Any, kind: str) -> Array:
        """For each response, the robust covariance of the effects in the `basis`: shape (m, rank, rank)."""
        with quiet_overflow():
            batch, _, residuals = self._training_rows(x, y, weights)
        xp, m, precisions = namespace(residuals), residuals.shape[1], self._precisions(batch)
        require_memory(32 * m * self.rank**2, residuals, "The robust covariances", "Use fewer responses.")

        def tile(rows: slice) -> Array:
            basis, scores = self.basis(batch.x[rows, :]), residuals[rows, :]
            w = None if precisions is None else precisions[rows, :]
            if w is not None:
                scores = scores * w
            elif batch.weights is not None:
                scores = scores * root(batch.weights[rows, None])
            if kind in ("HC2", "HC3"):
                room = 1 - self._leverage(squared_norms(basis)[:, None], w)
                if batch.weights is not None:
                    room = xp.where(batch.weights[rows, None] > 0, room, 1.0)
                if float(xp.min(detach(room))) == 0:
                    raise ValueError(
                        f"Row {rows.start + int(xp.argmin(room))} has leverage 1, so {kind} is undefined. "
                        "Use 'HC1', or drop that row and the column that singles it out."
                    )
                scores = scores / (room if kind == "HC3" else xp.sqrt(room))
            scaled = (basis * scores[:, j : j + 1] for j in range(m))
            return xp.stack([matmul(a.T, a) for a in scaled])

        meat = xp.zeros((m, self.rank, self.rank), dtype=residuals.dtype, device=device(residuals))
        meat = sum(self.each_tile(tile, batch.x), meat)
        return meat * ((self.df + self.rank) / self.df) if kind == "HC1" else meat
