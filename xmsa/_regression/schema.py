"""What saved files hold of this topic's results."""

import math
from typing import Any

from .._decomposition.components import PCA
from .._errors import InputError
from .._moments.results import ColumnMoments
from .._results.schema import ARRAY, FLOAT, Record, added, declare, migration
from .coding import Coding
from .inference import Regression
from .model import LinearModel
from .ols import LeastSquares
from .pcr import PCR, PCRPath
from .pls import PLS, PLSPath
from .reports import Anova, Diagnostics, WaldTest
from .ridge import Ridge, RidgePath
from .solvers.qr import QRSummary
from .stepwise import Stepwise, StepwisePath
from .variables import Variables, moments_of_norms, split_moments


def _arrays(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, ARRAY)


def _of_one_matrix(fit: LeastSquares) -> LeastSquares:
    if getattr(fit.rank, "ndim", 0):
        raise InputError(
            "result", "A file cannot hold the result for a stack. Save its arrays with numpy.savez."
        )
    return fit


def _declare_model(kind: type[LinearModel], fields: dict[str, Any]) -> None:
    def restored(**values: Any) -> LinearModel:
        fit = kind(**values)
        # In a file that was tampered with, a few terms could stand for any number of columns.
        if fit.coding is not None and fit.coding.width != fit.slopes.shape[0]:
            raise ValueError("its formula and its coefficients have different numbers of columns")
        return fit

    declare(kind, _MODEL | fields, restored)


_MODEL = _arrays("slopes", "intercepts", "residual_norms")
_MODEL |= {"variables": Variables, "has_intercept": bool, "solver": str | None}
_MODEL |= {"coding": Coding | None, "missing": str, "dropped": ARRAY | None}
_BASIS = _arrays("whitener", "effects", "undetermined") | {"rank": int, "null_space": ARRAY | None}
_ERRORS = {"covariance": str, "effect_cov": ARRAY | None, "n_clusters": int | None, "lags": int | None}
_REGRESSION = _BASIS | _ERRORS | {"centred": Regression | None}
_PATH = _arrays("directions", "effects", "explained_ratio", "rss", "r2")
_PATH |= {"variables": Variables, "press": ARRAY | None, "press_stderr": ARRAY | None}
_RESIDUALS = _arrays("fitted", "residuals", "standardized_residuals", "studentized_residuals")
_NAMES = {"columns": tuple | None, "responses": tuple | None}

declare(
    LeastSquares,
    _arrays("solution", "residuals") | _NAMES | {"rank": int, "solver": str | None, "dropped": ARRAY | None},
    store=_of_one_matrix,
)
declare(
    Coding,
    {"factors": tuple, "terms": tuple, "responses": tuple, "weight_column": str | None},
    Coding.restored,
    Coding.storable,
)
_declare_model(LinearModel, {})
_declare_model(Regression, _REGRESSION)
_declare_model(Stepwise, _REGRESSION | {"selected": tuple, "n_candidates": int, "path": StepwisePath})
declare(StepwisePath, {"criterion": str, "steps": tuple, "df_resid": tuple, "rss": ARRAY, "values": ARRAY})
declare(
    Anova,
    _arrays("sum_squares", "mean_squares", "fvalues", "pvalues")
    | {"sources": tuple, "df": tuple, "responses": tuple},
)
declare(WaldTest, _arrays("fvalue", "pvalue") | {"df": int, "df_resid": FLOAT, "responses": tuple})
declare(
    Diagnostics,
    _RESIDUALS | _arrays("leverage", "cooks_distance") | {"rows": tuple | None, "responses": tuple},
)
_declare_model(Ridge, {"alpha": FLOAT, "trace": ARRAY, "path": RidgePath | None})
declare(
    RidgePath, _arrays("alphas", "coef", "intercept", "df", "rss", "gcv") | {"corrected_gcv": ARRAY | None}
)
_declare_model(PCR, {"n_components": int, "pca": PCA, "path": PCRPath, "rule": str})
declare(PCRPath, _PATH | {"gcv": ARRAY | None})
_declare_model(
    PLS,
    {"n_components": int, "standardize": bool}
    | _arrays("weight_vectors", "loading_vectors")
    | {"path": PLSPath, "rule": str},
)
declare(PLSPath, _PATH)
declare(
    Variables,
    {
        "x": ColumnMoments,
        "y": ColumnMoments,
        "vector": bool,
        "result_precision": str,
        "log_weight": FLOAT | ARRAY,
        "frequency_weights": bool,
        "storage_noise": ARRAY | None,
        "spans_constant": bool,
    },
)
declare(
    QRSummary,
    _arrays("x", "y", "residual_norms")
    | {
        "variables": Variables,
        "method": str,
        "error": FLOAT,
        "gram_error": FLOAT,
        "balanced": QRSummary | None,
    },
)

added("Design", 2, balanced=None)
added("Regression", 2, null=None, centred=None)
added("RidgePath", 2, corrected_gcv=None)
added("PCRPath", 2, gcv=None)
added("PCRPath", 3, press_stderr=None)
added("PCR", 3, rule="min")


@migration("Outline", to=2)
def _note_means_and_weights(record: Record) -> None:
    """Version 1 stored a fit to a matrix like one to centred rows, so only a missing `n` tells them apart."""
    fields = record.fields
    repeated = math.isnan(fields["log_weight"])  # As it was for weighted Moments alone.
    fields.update(spans_constant=False, rounding=None, has_mean=fields["n"] is not None, repeated=repeated)
    if repeated:
        fields["log_weight"] = 0.0


_RENAMED_IN_3 = {
    "outline": "variables",
    "levels": "intercepts",
    "rest": "residual_norms",
    "blur": "gram_error",
}
_RENAMED_IN_3 |= {"meat": "effect_cov", "null": "null_space", "precision": "result_precision"}
_RENAMED_IN_3 |= {"repeated": "frequency_weights", "rounding": "storage_noise"}


@migration("Outline", to=3)
def _split_outline(record: Record) -> None:
    """Version 2 held the means and norms of ``[x | y]`` in one row."""
    take = record.fields.pop
    row = take("center"), take("remainder"), take("norms")
    joint = moments_of_norms(
        take("n"), take("total_weight"), *row, record.fields["precision"], take("has_mean")
    )
    record.fields["x"], record.fields["y"] = split_moments(
        joint, take("p"), take("columns"), take("responses")
    )


@migration("Outline", "Design", "LinearModel", "Regression", "Ridge", "PCR", "PCRPath", to=3)
def _rename(record: Record) -> None:
    record.fields = {_RENAMED_IN_3.get(name, name): value for name, value in record.fields.items()}
    if record.kind == "Design":
        record.fields["method"] = "qr"
    record.kind = {"Outline": "Variables", "Design": "QRSummary"}.get(record.kind, record.kind)


added("Regression", 3, n_clusters=None, lags=None)
added("LeastSquares", 3, solver=None, dropped=None)
for _kind in ("LinearModel", "Regression", "Ridge", "PCR"):
    added(_kind, 3, solver=None, coding=None, missing="raise", dropped=None)
