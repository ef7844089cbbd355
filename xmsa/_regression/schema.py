"""What saved files hold of this topic's results."""

import math

from .._decomposition.components import PCA
from .._results.schema import ARRAY, FLOAT, Record, added, declare, migration
from .design import Design
from .inference import Regression
from .model import LinearModel
from .ols import LeastSquares
from .outline import Outline
from .pcr import PCR, PCRPath
from .reports import Anova, Diagnostics
from .ridge import Ridge, RidgePath

_MODEL = {"outline": Outline, "slopes": ARRAY, "levels": ARRAY, "rest": ARRAY, "has_intercept": bool}
declare(
    LeastSquares,
    {"solution": ARRAY, "rank": int, "residuals": ARRAY, "columns": tuple | None, "responses": tuple | None},
)
declare(LinearModel, _MODEL)
declare(
    Regression,
    _MODEL
    | {
        "rank": int,
        "whitener": ARRAY | None,
        "effects": ARRAY | None,
        "undetermined": ARRAY | None,
        "covariance": str,
        "meat": ARRAY | None,
        "null": ARRAY | None,
        "centred": Regression | None,
    },
)
declare(
    Anova,
    {
        "sources": tuple,
        "df": tuple,
        "sum_squares": ARRAY,
        "mean_squares": ARRAY,
        "fvalues": ARRAY,
        "pvalues": ARRAY,
        "responses": tuple,
    },
)
declare(
    Diagnostics,
    {
        "fitted": ARRAY,
        "residuals": ARRAY,
        "leverage": ARRAY,
        "standardized_residuals": ARRAY,
        "studentized_residuals": ARRAY,
        "cooks_distance": ARRAY,
        "rows": tuple | None,
        "responses": tuple,
    },
)
declare(Ridge, _MODEL | {"alpha": FLOAT, "trace": ARRAY | None, "path": RidgePath | None})
declare(
    RidgePath,
    {
        "alphas": ARRAY,
        "coef": ARRAY,
        "intercept": ARRAY,
        "df": ARRAY,
        "rss": ARRAY,
        "gcv": ARRAY,
        "corrected_gcv": ARRAY | None,
    },
)
declare(PCR, _MODEL | {"n_components": int, "pca": PCA, "path": PCRPath})
declare(
    PCRPath,
    {
        "outline": Outline,
        "directions": ARRAY,
        "effects": ARRAY,
        "explained_ratio": ARRAY,
        "rss": ARRAY,
        "r2": ARRAY,
        "press": ARRAY | None,
        "gcv": ARRAY | None,
    },
)
declare(
    Outline,
    {
        "n": int | None,
        "total_weight": ARRAY | None,
        "log_weight": FLOAT | ARRAY,
        "center": ARRAY,
        "remainder": ARRAY,
        "norms": ARRAY,
        "p": int,
        "vector": bool,
        "columns": tuple | None,
        "responses": tuple | None,
        "precision": str,
        "repeated": bool,
        "has_mean": bool,
        "spans_constant": bool,
        "rounding": ARRAY | None,
    },
)
declare(
    Design,
    {
        "outline": Outline,
        "x": ARRAY,
        "y": ARRAY,
        "rest": ARRAY,
        "error": FLOAT,
        "blur": FLOAT,
        "balanced": Design | None,
    },
)

added("Design", 2, balanced=None)
added("Regression", 2, null=None, centred=None)
added("RidgePath", 2, corrected_gcv=None)
added("PCRPath", 2, gcv=None)


@migration("Outline", to=2)
def _note_means_and_weights(record: Record) -> None:
    """Version 1 stored a fit to a matrix like one to centred rows, so only a missing `n` tells them apart."""
    fields = record.fields
    repeated = math.isnan(fields["log_weight"])  # As it was for weighted Moments alone.
    fields.update(spans_constant=False, rounding=None, has_mean=fields["n"] is not None, repeated=repeated)
    if repeated:
        fields["log_weight"] = 0.0
