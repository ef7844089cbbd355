"""Exploratory factor analysis."""

import math
from typing import Any, Literal

from .._arrays.core import detach, from_host, namespace, to_host
from .._arrays.floats import bounded
from .._arrays.types import A, Array
from .._decomposition.n_components import Rule, count_above, rule_thresholds, sample_size
from .._errors import InputError, warn
from .._input.missing import Missing
from .._input.names import names_where
from .._input.types import Names, Rows
from .._messages import Code, Message
from .._moments.results import Moments
from .._options import require_count, require_option
from .adequacy import TOO_LITTLE_WEIGHT, independence_statistic
from .correlations import Correlations
from .extraction import at_floor, common_factors, principal_factors, reduced_eigenvalues
from .factors import Factors, heywood_message
from .fit_indices import likelihood_discrepancy
from .rotation import RotationMethod, rotated, rotation_name
from .scores import bartlett_weights, regression_weights

Method = Literal["minres", "ml", "pa", "principal"]


def _degrees_of_freedom(p: int, k: int) -> int:
    return ((p - k) ** 2 - (p + k)) // 2


def _thresholds(rule: str, correlations: Correlations, method: str, seed: int) -> Array:
    """What the eigenvalues must exceed to count as factors."""
    values = correlations.values
    xp = namespace(values)
    thresholds = rule_thresholds(rule, values, xp.ones_like(values), correlations.counted(), seed)
    if rule == "kaiser" or method == "principal":
        return thresholds
    # Later factors are judged by the reduced eigenvalues, with one factor's communalities on the diagonal.
    # In noise, those are about the first eigenvalue's excess over 1, shared among the columns.
    for_reduced = bounded(thresholds - 1 + (thresholds[0] - 1) / values.shape[0], 0.0, math.inf)
    return xp.concat([thresholds[:1], (for_reduced + values - reduced_eigenvalues(correlations))[1:]])


def _count(request: Any, correlations: Correlations, method: str, seed: int) -> tuple[int, Array | None]:
    """The number of factors to fit, and the thresholds of the rule that chose it, if one did."""
    summary = correlations.summary
    values = correlations.values
    rank = correlations.rank
    p = values.shape[0]
    most = rank if method == "principal" else sum(_degrees_of_freedom(p, k) >= 0 for k in range(1, p))
    k = request
    thresholds = None
    if request is None or isinstance(request, str):
        rule = request or ("kaiser" if summary.n is None else "parallel")
        thresholds = _thresholds(rule, correlations, method, seed)
        k = max(1, min(count_above(values[:rank], thresholds, summary.precision), most))
    if k > most and method != "principal":
        remedy = Message("Use at most {most}", most=most) if most else Message("Add variables")
        raise InputError(
            "n_factors",
            "{k} factor(s) are too many for {p} variables: the model has more parameters than there are "
            "correlations, so it is not identified. {remedy}, or pass {option}.",
            k=k,
            p=p,
            remedy=remedy,
            option=Code("method", "principal"),
        )
    if k > rank:
        raise InputError(
            "n_factors",
            "{k} factors are too many: the correlations have rank {rank}. Use at most {rank}.",
            k=k,
            rank=rank,
        )
    return int(k), thresholds


def factor(
    x: Rows[A] | Moments[A],
    n_factors: int | Rule | None = None,
    *,
    method: Method = "minres",
    rotation: RotationMethod | None = "varimax",
    normalize: bool = True,
    seed: int = 0,
    missing: Missing = "raise",
) -> Factors[A]:
    r"""Exploratory factor analysis of the correlations of the columns of `x`.

    Parameters
    ----------
    x : array, data frame, iterable of batches, Dask collection or Moments
        Observations in rows. For a covariance or correlation matrix, pass ``Moments.from_matrix(m, n=...)``.
    n_factors : int, "parallel", "kaiser" or None
        None means parallel analysis for common factors, or Kaiser's rule if the number of observations is
        unknown. At least one factor is fitted, and no more than can be identified.
    method : {"minres", "ml", "pa", "principal"}
        Least squared residuals; maximum likelihood; principal axes iterated to their limit, which is the
        least squares solution; or principal components.
    rotation : str or None
        ``"varimax"``, ``"quartimax"``, ``"equamax"``, ``"oblimin"``, ``"promax"``, ``"promax_kaiser"`` or
        None. See `rotate`.
    normalize : bool
        Kaiser's normalisation in the rotation.
    seed : int
        For the random data of parallel analysis.
    missing : {"raise", "drop", "pairwise"}
        Refuse a NaN, leave out the rows that have one, or correlate each pair over the rows that have both.

    Returns
    -------
    Factors
        It is detached: no gradient flows from the fit to `x`, though one flows through `transform`.

    Warns
    -----
    StatisticalWarning
        For a Heywood case, naming the variables; if the extraction or the rotation does not converge; and if
        the count is not the one that the rule found. Also if slightly indefinite correlations are smoothed.

    Notes
    -----
    The model of the correlations $R$ is $\Sigma = L \Phi L^\top + \Psi$, with the loadings $L$, the factors'
    correlations $\Phi$ and the diagonal uniquenesses $\Psi$. Least squares minimises the sum of
    $(r_{ij} - \sigma_{ij})^2$ off the diagonal, and maximum likelihood the discrepancy

    $$F = \ln \det \Sigma - \ln \det R + \operatorname{tr}(R \Sigma^{-1}) - p.$$

    References
    ----------
    Harman, H. H. (1976). *Modern Factor Analysis*, 3rd edition. University of Chicago Press.

    Lawley, D. N. and Maxwell, A. E. (1971). *Factor Analysis as a Statistical Method*, 2nd edition.
    Butterworths.

    Examples
    --------
    >>> import xmsa
    >>> r = xmsa.Moments.from_matrix([[1], [0.72, 1], [0.63, 0.56, 1], [0.54, 0.48, 0.42, 1]], n=200)
    >>> fit = xmsa.factor(r, method="ml")
    >>> fit.n_factors, fit.loadings[:, 0].round(3).tolist(), fit.uniquenesses.round(3).tolist()
    (1, [0.9, 0.8, 0.7, 0.6], [0.19, 0.36, 0.51, 0.64])
    """
    require_option(method, "method", Method)
    criterion = rotation_name(rotation, "rotation", normalize)
    if isinstance(n_factors, str):
        require_option(n_factors, "n_factors", Rule)
    elif n_factors is not None:
        require_count(n_factors, "n_factors")
    if method == "ml":
        alternative = Message(", or pass {option}", option=Code("method", "minres"))
        correlations = Correlations.of_full_rank(
            x, Message("Maximum likelihood"), missing, alternative, may_smooth=True
        )
    else:
        correlations = Correlations.of(x, missing)
    k, thresholds = _count(n_factors, correlations, method, seed)
    fit = fit_factors(correlations, k, method, criterion, normalize, thresholds)
    if caveat := fit._count_caveat():
        warn(caveat.template, **caveat.values)
    return fit


def fit_factors(
    correlations: Correlations,
    k: int,
    method: str,
    rotation: str,
    normalize: bool = True,
    thresholds: Array | None = None,
) -> Factors:
    """`factor` for any `k` up to the number of variables. A singular or unidentified model gets no test."""
    summary = correlations.summary
    p = correlations.matrix.shape[0]
    heywood: Names = ()
    if method == "principal":
        found = principal_factors(correlations, k)
    else:
        found = common_factors(correlations, k, likelihood=method == "ml")
        heywood = tuple(names_where(at_floor(found.uniquenesses), summary.columns))
    if heywood:
        message = heywood_message(heywood)
        warn(message.template, **message.values)
    if not found.converged:
        warn(
            "The {method} extraction did not converge in {count} iterations. Try fewer factors.",
            method=method,
            count=found.iterations,
        )
    turned = rotated(to_host(found.loadings), rotation, normalize, summary.precision, summary.columns)

    n = None if summary.n is None else sample_size(correlations.counted(), "The test of fit")
    dof = _degrees_of_freedom(p, k)
    chi_square = null_chi_square = None
    discrepancy = None if correlations.is_smoothed else found.discrepancy
    if method != "ml" and dof >= 0:
        discrepancy = likelihood_discrepancy(correlations, found.loadings)
    if discrepancy is not None and n is not None and correlations.rank == p and dof >= 0:
        if n > p:
            chi_square = max(0.0, n - 1 - (2 * p + 5) / 6 - 2 * k / 3) * discrepancy
            null_chi_square = independence_statistic(correlations, n)
        elif method == "ml":
            warn(TOO_LITTLE_WEIGHT, test=Message("The test of fit is left out. It"), p=p, total=n)
    xp = namespace(correlations.matrix)
    unrotated_weights = regression_weights(correlations, found.loadings, method)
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
        eigenvalues=placed(xp.where(correlations.values > 0, correlations.values, 0.0)),
        thresholds=None if thresholds is None else placed(thresholds),
        center=detach(summary.center),
        scale=detach(summary.std),
        regression_weights=placed(unrotated_weights @ turned.matrix @ turned.phi),
        bartlett_weights=placed(bartlett_weights(turned.loadings, to_host(found.uniquenesses))),
        heywood=heywood,
        converged=found.converged and turned.converged,
        iterations=found.iterations,
        rmsr=(float(xp.sum(residuals**2)) * 2 / (p * (p - 1))) ** 0.5,
        dof=dof,
        discrepancy=discrepancy,
        chi_square=chi_square,
        null_chi_square=null_chi_square,
        n=n,
        columns=summary.columns,
        has_mean=summary.has_mean,
        missing=correlations.missing,
        dropped=summary.dropped,
    )
