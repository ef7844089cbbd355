"""The affine map of each kind of fitted result, as the arguments of `Fitted._adopt`."""

from typing import Any

import numpy as np

from .._arrays.core import from_host, namespace, to_host, widen
from .._arrays.floats import precision_of
from .._arrays.linalg import column_norms, matmul
from .._arrays.types import Array
from .._decomposition.components import PCA
from .._decomposition.ranking import Composite, component_weights
from .._errors import InputError
from .._factor.factors import Factors, Scoring
from .._moments.floats import among_zeros
from .._regression.model import LinearModel
from .._regression.ols import LeastSquares
from .._regression.pls import PLS
from .._regression.stepwise import Stepwise
from .._scaling.fitted import Scaler
from .._scaling.kinds import is_monotone

Buffers = dict[str, Any]

#: Terms this many times larger than the result that they add up to leave float32 with three digits.
_CANCELLING = 1e4


def _product(weight: Array, cancels: bool) -> Buffers:
    return {"weight": weight, "weight_remainder": namespace(weight).zeros_like(weight) if cancels else None}


def _signs(ideal: Array | None, like: Array) -> Any:
    """What `merit` multiplies each column by."""
    if ideal is None or not is_monotone(ends := to_host(ideal)).all():
        raise InputError(
            "result",
            "result is not known to be affine. No column may be best at a value or in an interval: "
            "fit it again with the kinds 'max' and 'min' only, or use its transform().",
        )
    return from_host(np.sign(ends[0]), like, like.dtype)


def of_scaler(fit: Scaler) -> Buffers:
    xp = namespace(fit.center)
    signs = 1.0 if fit.ideal is None else _signs(fit.ideal, fit.center)
    scale = fit.spread if fit.unit is None else fit.spread * fit.unit
    return {
        "dtype": fit.precision,
        "mean": signs * fit.center,
        "remainder": None if fit.remainder is None else signs * fit.remainder,
        "noise": fit.noise,
        "scale": signs * scale / fit.span,
        "bias": xp.full_like(fit.center, fit.low),
    }


def of_components(fit: PCA) -> Buffers:
    moments = fit.moments
    moments._require_mean()
    spreads = to_host(fit.deviations)
    spreads = spreads[spreads > 0]
    cancels = len(spreads) > 0 and spreads[0] / _CANCELLING > spreads[-1]
    weight = widen(fit.weights) if cancels else fit.projection
    inverse = fit._inverse_weights()
    if fit.whiten == "zca":
        weight = matmul(weight, widen(fit.components)) if cancels else weight
        inverse = matmul(fit.components.T, inverse)
    center = {"dtype": moments.precision, "mean": moments.center, "remainder": moments.remainder}
    return center | _product(weight, cancels) | {"inverse_weight": inverse}


def of_linear_model(fit: LinearModel) -> Buffers:
    xp, features, targets = namespace(fit.slopes), fit.variables.x, fit.variables.y
    features._require_mean()
    if fit.has_intercept and fit._cancels:
        mean, remainder, bias = features.center, features.remainder, targets.center
    else:
        mean = remainder = xp.zeros_like(features.center)
        bias = fit.intercepts
    terms = column_norms(features._norms()[:, None] * fit.slopes)
    cancels = bool(xp.any(terms / _CANCELLING > targets._norms()))
    weight = fit.slopes
    if isinstance(fit, Stepwise):
        chosen = np.array(fit.selected, np.int64)
        weight = among_zeros(weight, chosen, fit.n_candidates)
        mean, remainder = (among_zeros(a[:, None], chosen, fit.n_candidates)[:, 0] for a in (mean, remainder))
    if weight.shape[0] == 0:
        raise InputError(
            "result", "result has no columns to map. Use its intercept, which is all it predicts."
        )
    center = {"dtype": fit.variables.result_precision, "mean": mean, "remainder": remainder, "bias": bias}
    return center | _product(weight[:, 0] if fit.variables.vector else weight, cancels)


def of_pls_scores(fit: PLS) -> Buffers:
    features = fit.variables.x
    features._require_mean()
    center = {"mean": features.center, "remainder": features.remainder}
    return center | {"dtype": fit.variables.result_precision, "weight": fit._rotation()}


def of_solution(fit: LeastSquares) -> Buffers:
    if not isinstance(fit.rank, int):
        raise InputError("result", "result solves a stack of matrices. Pass the solution of a single one.")
    weight = fit.solution
    mean = from_host(np.zeros(weight.shape[0]), weight)
    return {"dtype": precision_of(weight), "mean": mean, "weight": weight}


def of_factors(fit: Factors, method: Scoring) -> Buffers:
    weight = fit._score_weights(method)
    return {"dtype": precision_of(weight), "mean": fit.center, "weight": weight}


def of_composite(fit: Composite) -> Buffers:
    if fit.pca is None:
        scaled, weights = of_scaler(fit._fit), widen(fit.weights)
        weight = weights / scaled.pop("scale")
        return scaled | {"weight": weight, "bias": matmul(scaled["bias"], weights[:, None]), "noise": None}
    moments = fit.pca.moments
    signs = _signs(fit.ideal, moments.center)
    center = {"mean": signs * moments.center, "remainder": signs * moments.remainder}
    return center | {"dtype": moments.precision, "weight": signs * component_weights(fit.pca)[:, 0]}
