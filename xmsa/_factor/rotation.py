"""Rotating factor loadings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .._arrays.core import from_host, map_arrays, to_host
from .._arrays.linalg import matmul
from .._arrays.types import A, Array, ArrayT
from .._decomposition.spectrum import signs
from .._errors import InputError, warn
from .._input.checks import as_matrix, require_finite
from .._input.frames import column_names, row_names
from .._input.types import Data, Names
from .._moments.floats import EPS
from .._options import require_flag, require_option
from .._results.base import Result
from .._results.summary import Summary, Table
from .criteria import Turn, oblimin, orthomax, promax

OBLIQUE = ("oblimin", "promax", "promax_kaiser")
RotationMethod = Literal["varimax", "quartimax", "equamax", "oblimin", "promax", "promax_kaiser", "none"]


def factor_names(k: int) -> list[str]:
    return [f"F{j + 1}" for j in range(k)]


def loading_frame(loadings: Array, names: Names | None, **extra: Array) -> Table:
    """The loadings for a data frame: unrounded, and in the order of the variables."""
    p, k = loadings.shape
    factors = dict(zip(factor_names(k), to_host(loadings).T, strict=True))
    return Table("Loadings", {"Variable": names or range(p), **factors, **extra})


def loading_tables(
    loadings: Array, phi: Array, oblique: bool, names: Names | None, **extra: Array
) -> list[Table]:
    """The loadings, with variables grouped by their main factor and sorted by size, and the correlations."""
    pattern, phi = to_host(loadings), to_host(phi)
    order = np.lexsort((-np.abs(pattern).max(axis=1), np.abs(pattern).argmax(axis=1)))
    factors = factor_names(len(phi))
    table: dict[str, Any] = {"Variable": [names[i] if names else i for i in order.tolist()]}
    table |= dict(zip(factors, pattern[order].round(4).T, strict=True))
    table |= {heading: to_host(values)[order] for heading, values in extra.items()}
    tables = [Table("Pattern loadings" if oblique else "Loadings", table)]
    if oblique:
        tables.append(
            Table("Factor correlations", {"": factors, **dict(zip(factors, phi.round(4), strict=True))})
        )
    return tables


@dataclass(frozen=True, eq=False, repr=False)
class Rotation(Result[ArrayT]):
    """Rotated loadings of p variables on k factors, ordered by falling variance and with positive sums.

    Attributes
    ----------
    loadings : array (p, k)
        The pattern: the coefficients of the factors in each variable.
    phi : array (k, k)
        The correlations of the factors: the identity for an orthogonal rotation. See also `structure`.
    matrix : array (k, k)
        What the given loadings were multiplied by, order and signs included.
    method : str
        The name of the rotation.
    converged : bool
        Whether the gradient of its criterion vanished.
    iterations : int
        The steps taken.
    columns : tuple or None
        The names of the variables, from the index of a pandas table.
    """

    loadings: ArrayT
    phi: ArrayT
    matrix: ArrayT = field(repr=False)
    method: str
    converged: bool
    iterations: int
    columns: Names | None

    @property
    def structure(self) -> ArrayT:
        """The correlations of the variables with the factors, ``loadings @ phi``, shape (p, k)."""
        return matmul(self.loadings, self.phi)

    def _main_table(self) -> Table:
        return loading_frame(self.loadings, self.columns)

    def summary(self) -> Summary:
        """The loadings sorted by size, as text that a notebook shows as tables."""
        notes = [] if self.converged else ["Note: the rotation did not converge."]
        tables = loading_tables(self.loadings, self.phi, self.method in OBLIQUE, self.columns)
        return Summary(f"Rotation: {self.method}", [*notes, *tables])


def rotation_name(method: Any, name: str, normalize: Any) -> str:
    """The checked name of a rotation."""
    require_flag(normalize, "normalize")
    method = "none" if method is None else method
    require_option(method, name, RotationMethod)
    return method


def _turn(loadings: np.ndarray, method: str, normalize: bool) -> Turn:
    k = loadings.shape[1]
    if method == "none" or k < 2:
        return Turn(np.eye(k), 0, True)
    if method in OBLIQUE and np.linalg.matrix_rank(loadings, rtol=1e-7) < k:
        raise InputError(
            "loadings",
            "The {k} columns of loadings are linearly dependent, so {method} has no solution. "
            "Use fewer factors, or an orthogonal rotation.",
            k=k,
            method=method,
        )
    rows = loadings
    if normalize:
        # A row that holds only rounding errors must not be blown up to the weight of a real one.
        lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
        rows = loadings / np.where(lengths > 1e-12, lengths, 1)
    if method == "oblimin":
        return oblimin(rows)
    turn = orthomax(rows, {"quartimax": 0, "equamax": k / 2}.get(method, 1))
    if method in OBLIQUE:
        varimax = (rows if method == "promax_kaiser" else loadings) @ turn.matrix
        return turn._replace(matrix=turn.matrix @ promax(varimax))
    return turn


def _order(pattern: np.ndarray, phi: np.ndarray, precision: str) -> Sequence[int]:
    """Factors by falling variance. Those with equal variances go in the order of their main variables."""
    slack = EPS[precision] ** 0.5 / 10
    variances = np.sum(pattern @ phi * pattern, axis=0)
    sizes = np.abs(pattern)
    order = np.argsort(-variances, stable=True)
    tier = np.cumsum(np.diff(variances[order], prepend=np.inf) < -slack * variances.max())
    main = np.argmax(sizes >= sizes.max(axis=0) * (1 - slack), axis=0)
    return order[np.lexsort((main[order], tier))].tolist()


def _factor_correlations(matrix: np.ndarray) -> np.ndarray:
    axes = np.linalg.inv(matrix)
    return np.where(np.eye(len(matrix)), 1.0, axes @ axes.T)


def rotated(
    loadings: np.ndarray, method: str, normalize: bool, precision: str, names: Names | None
) -> Rotation:
    """`rotate` for checked float64 loadings on the host. `precision` is that of the data behind them."""
    k = loadings.shape[1]
    unit = loadings / (np.abs(loadings).max() or 1)
    used = np.flatnonzero(unit.any(axis=0))  # A factor without loadings has no direction to turn to.
    turn = _turn(unit[:, used], method, normalize)
    if not turn.converged:
        warn(
            "The {method} rotation did not converge in {count} iterations. Try fewer factors.",
            method=method,
            count=turn.iterations,
        )
    matrix = np.eye(k)
    matrix[np.ix_(used, used)] = turn.matrix
    # Order and signs go into the matrix, and all else is derived from it: nothing can get out of step.
    matrix = matrix[:, _order(unit @ matrix, _factor_correlations(matrix), precision)]
    matrix *= signs(unit @ matrix, precision)
    phi = _factor_correlations(matrix) if method in OBLIQUE else np.eye(k)
    return Rotation(loadings @ matrix, phi, matrix, method, turn.converged, turn.iterations, names)


def rotate(
    loadings: Data[A], method: RotationMethod | None = "varimax", *, normalize: bool = True
) -> Rotation[A]:
    r"""Rotate factor loadings towards simple structure.

    Parameters
    ----------
    loadings : array or data frame (p, k)
        Loadings on uncorrelated factors, with variables in rows.
    method : str or None
        ``"varimax"``, ``"quartimax"`` and ``"equamax"`` are orthogonal. ``"oblimin"`` (direct, gamma 0) and
        ``"promax"`` (power 4) are oblique. ``"promax"`` normalises its varimax step only, as R's ``promax``
        does; ``"promax_kaiser"`` also its power step, as ``psych::fa`` does. None only orders and signs.
    normalize : bool
        Kaiser's normalisation: give all rows the same length while the rotation is sought.

    Returns
    -------
    Rotation
        The best of 12 fixed starts, or up to 60 if those disagree.
        It is detached: no gradient flows to `loadings`.

    Notes
    -----
    The orthogonal rotations maximise the orthomax criterion, with $\gamma$ = 0 for quartimax, 1 for varimax
    and $k / 2$ for equamax:

    $$\sum_{ij} l_{ij}^4 - \frac{\gamma}{p} \sum_j \Bigl(\sum_i l_{ij}^2\Bigr)^2.$$

    Oblimin minimises $\sum_i \sum_{j < m} l_{ij}^2 l_{im}^2$. Promax fits the varimax loadings to their
    signed fourth powers by least squares.

    References
    ----------
    Harman, H. H. (1976). *Modern Factor Analysis*, 3rd edition. University of Chicago Press.

    Jennrich, R. I. (2001). A simple general procedure for orthogonal rotation. *Psychometrika* 66.

    Examples
    --------
    >>> import xmsa
    >>> xmsa.rotate([[0.6, 0.5], [0.6, 0.5], [0.6, -0.5], [0.6, -0.5]]).loadings.round(3).tolist()
    [[0.778, 0.071], [0.778, 0.071], [0.071, 0.778], [0.071, 0.778]]
    """
    name = rotation_name(method, "method", normalize)
    matrix = as_matrix(loadings, "loadings")
    require_finite(matrix, "loadings", columns=column_names(loadings))
    if matrix.shape[0] < matrix.shape[1]:
        raise InputError(
            "loadings",
            f"loadings has shape {tuple(matrix.shape)}: more factors than variables. Put variables in rows.",
        )
    host = to_host(matrix)
    result = rotated(host.astype(np.float64), name, normalize, host.dtype.name, row_names(loadings))
    return map_arrays(lambda array: from_host(array, matrix, matrix.dtype), result)
