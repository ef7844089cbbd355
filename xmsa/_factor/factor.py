"""Exploratory factor analysis."""

from typing import Any

import numpy as np

from .._arrays.autograd import detach
from .._arrays.namespace import namespace
from .._arrays.transfer import from_host, to_host
from .._arrays.types import Array
from .._decomposition.n_components import RULES, count_above, factor_thresholds, rule_thresholds, sample_size
from .._errors import warn
from .._options import require_count, require_option
from .adequacy import independence_statistic, too_little_weight
from .correlations import Correlations
from .extraction import common_factors, principal_factors, reduced_eigenvalues
from .factors import Factors, heywood_message
from .rotation import rotated, rotation_name
from .scores import bartlett_weights, regression_weights


def _degrees_of_freedom(p: int, k: int) -> int:
    return ((p - k) ** 2 - (p + k)) // 2


def _thresholds(rule: str, correlations: Correlations, method: str, seed: int) -> Array:
    values = correlations.values
    thresholds = rule_thresholds(
        rule, values, namespace(values).ones_like(values), correlations.summary, seed
    )
    if rule == "kaiser" or method == "principal":
        return thresholds
    return factor_thresholds(thresholds, values, reduced_eigenvalues(correlations))


def _count(request: Any, correlations: Correlations, method: str, seed: int) -> tuple[int, Array]:
    """The number of factors to fit, and the thresholds of the rule that chose it, if one did."""
    summary, values, rank = correlations.summary, correlations.values, correlations.rank
    p = values.shape[0]
    most = rank if method == "principal" else sum(_degrees_of_freedom(p, k) >= 0 for k in range(1, p))
    k, thresholds = request, None
    if request is None or isinstance(request, str):
        rule = request or ("kaiser" if summary.n is None else "parallel")
        thresholds = _thresholds(rule, correlations, method, seed)
        k = max(1, min(count_above(values[:rank], thresholds, summary.precision), most))
    if k > most and method != "principal":
        raise ValueError(
            f"{k} factor(s) are too many for {p} variables: the model has more parameters than there are "
            f"correlations, so it is not identified. {f'Use at most {most}' if most else 'Add variables'}, "
            "or pass method='principal'."
        )
    if k > rank:
        raise ValueError(f"{k} factors are too many: the correlations have rank {rank}. Use at most {rank}.")
    return int(k), thresholds


def factor(
    x: Any,
    n_factors: int | str | None = None,
    *,
    method: str = "minres",
    rotation: str | None = "varimax",
    normalize: bool = True,
    seed: int = 0,
) -> Factors:
    """Exploratory factor analysis of the correlations of the columns of `x`.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows. For a covariance or correlation matrix, pass ``Moments.from_matrix(m, n=...)``.
    n_factors : int, "parallel", "kaiser" or None
        None means parallel analysis for common factors, or Kaiser's rule if the number of observations is
        unknown. At least one factor is fitted, and no more than can be identified.
    method : {"minres", "ml", "pa", "principal"}
        Least squared residuals; maximum likelihood, with tests of fit; principal axes iterated to their
        limit, which is the least squares solution; or principal components.
    rotation : str or None
        ``"varimax"``, ``"quartimax"``, ``"equamax"``, ``"oblimin"``, ``"promax"``, ``"promax_kaiser"`` or
        None. See `rotate`.
    normalize : bool
        Kaiser's normalisation in the rotation.
    seed : int
        For the random data of parallel analysis.

    Returns
    -------
    Factors
        It is detached: no gradient flows from the fit to `x`, though one flows through `transform`.

    Warns
    -----
    StatisticalWarning
        For a Heywood case, naming the variables; if the extraction or the rotation does not converge; and if
        the count is not the one that the rule found.

    Examples
    --------
    >>> import xmsa
    >>> r = xmsa.Moments.from_matrix([[1], [0.72, 1], [0.63, 0.56, 1], [0.54, 0.48, 0.42, 1]], n=200)
    >>> fit = xmsa.factor(r, method="ml")
    >>> fit.n_factors, fit.loadings[:, 0].round(3).tolist(), fit.uniquenesses.round(3).tolist()
    (1, [0.9, 0.8, 0.7, 0.6], [0.19, 0.36, 0.51, 0.64])
    """
    require_option(method, "method", ("minres", "ml", "pa", "principal"))
    rotation = rotation_name(rotation, "rotation", normalize)
    if isinstance(n_factors, str):
        require_option(n_factors, "n_factors", RULES)
    elif n_factors is not None:
        require_count(n_factors, "n_factors")
    if method == "ml":
        correlations = Correlations.of_full_rank(x, "Maximum likelihood", ", or pass method='minres'")
    else:
        correlations = Correlations.of(x)
    k, thresholds = _count(n_factors, correlations, method, seed)
    fit = fit_factors(correlations, k, method, rotation, normalize, thresholds)
    if caveat := fit._count_caveat():
        warn(caveat)
    return fit


def fit_factors(
    correlations: Correlations,
    k: int,
    method: str,
    rotation: str,
    normalize: bool = True,
    thresholds: Array = None,
) -> Factors:
    """`factor` for any `k` up to the number of variables. A singular or unidentified model gets no test."""
    summary, p = correlations.summary, correlations.matrix.shape[0]

    if method == "principal":
        found = principal_factors(correlations, k)
    else:
        found = common_factors(correlations, k, likelihood=method == "ml")
    names = summary.columns or range(p)
    if heywood := tuple(names[j] for j in np.flatnonzero(to_host(found.heywood)).tolist()):
        warn(heywood_message(heywood))
    if not found.converged:
        warn(f"The {method} extraction did not converge in {found.iterations} iterations. Try fewer factors.")
    turned = rotated(to_host(found.loadings), rotation, normalize, summary.precision, summary.columns)

    n = None if summary.n is None else sample_size(summary, "The test of fit")
    chi_square = null_chi_square = None
    if method == "ml" and n is not None and correlations.rank == p and _degrees_of_freedom(p, k) >= 0:
        if n <= p:
            warn(too_little_weight("The test of fit is left out. It", n, p))
        else:
            chi_square = max(0.0, n - 1 - (2 * p + 5) / 6 - 2 * k / 3) * found.discrepancy
            null_chi_square = independence_statistic(correlations, n)
    xp = namespace(correlations.matrix)
    residuals = xp.triu(correlations.matrix - found.loadings @ found.loadings.T, k=1)

    def placed(values: Array) -> Array:
        return from_host(to_host(values), summary.center, summary.dtype)

    return Factors(
        n_factors=k,
        method=method,
        rotation=rotation,
        loadings=placed(turned.loadings),
        uniquenesses=placed(found.uniquenesses),
        phi=placed(turned.phi),
        structure=placed(turned.structure),
        eigenvalues=placed(xp.where(correlations.values > 0, correlations.values, 0.0)),
        thresholds=None if thresholds is None else placed(thresholds),
        center=detach(summary.center),
        scale=detach(summary.std),
        regression_weights=placed(
            regression_weights(correlations, found.loadings, method) @ turned.matrix @ turned.phi
        ),
        bartlett_weights=placed(bartlett_weights(turned.loadings, to_host(found.uniquenesses))),
        heywood=heywood,
        converged=found.converged and turned.converged,
        iterations=found.iterations,
        rmsr=(float(xp.sum(residuals**2)) * 2 / (p * (p - 1))) ** 0.5,
        dof=_degrees_of_freedom(p, k),
        discrepancy=found.discrepancy if method == "ml" else None,
        chi_square=chi_square,
        null_chi_square=null_chi_square,
        n=n,
        columns=summary.columns,
        has_mean=summary.has_mean,
    )
