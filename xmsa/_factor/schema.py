"""What saved files hold of this topic's results."""

from .._results.schema import ARRAY, FLOAT, Record, added, declare, migration
from .adequacy import KMO, Sphericity
from .factors import Factors
from .reliability import Reliability
from .rotation import Rotation

_FROM_ROWS = {"dropped": ARRAY | None}

declare(
    Factors,
    {
        "n_factors": int,
        "method": str,
        "rotation": str,
        "loadings": ARRAY,
        "uniquenesses": ARRAY,
        "phi": ARRAY,
        "eigenvalues": ARRAY,
        "thresholds": ARRAY | None,
        "center": ARRAY,
        "scale": ARRAY,
        "regression_weights": ARRAY | None,
        "bartlett_weights": ARRAY | None,
        "heywood": tuple,
        "converged": bool,
        "iterations": int,
        "rmsr": FLOAT,
        "dof": int,
        "discrepancy": FLOAT | None,
        "chi_square": FLOAT | None,
        "null_chi_square": FLOAT | None,
        "n": FLOAT | None,
        "columns": tuple | None,
        "has_mean": bool,
        "missing": str,
        **_FROM_ROWS,
    },
)
declare(
    Rotation,
    {
        "loadings": ARRAY,
        "phi": ARRAY,
        "matrix": ARRAY,
        "method": str,
        "converged": bool,
        "iterations": int,
        "columns": tuple | None,
    },
)
declare(
    Reliability,
    {
        "alpha": FLOAT,
        "standardized_alpha": FLOAT,
        "omega": FLOAT | None,
        "item_total": ARRAY,
        "corrected_item_total": ARRAY,
        "alpha_if_deleted": ARRAY | None,
        "loadings": ARRAY | None,
        "reversed": tuple,
        "opposed": tuple,
        "n": int | None,
        "columns": tuple | None,
        **_FROM_ROWS,
    },
)
declare(KMO, {"overall": FLOAT, "per_variable": ARRAY, "columns": tuple | None, **_FROM_ROWS})
declare(Sphericity, {"chi_square": FLOAT, "dof": int, "pvalue": FLOAT, **_FROM_ROWS})

added("Factors", 3, missing="raise")
for _kind in ("Factors", "KMO", "Sphericity"):
    added(_kind, 3, **dict.fromkeys(_FROM_ROWS))


@migration("Factors", to=2)
def _note_means(record: Record) -> None:
    """Version 1 stored a fit to a matrix like one to centred rows, so only a missing `n` tells them apart."""
    record.fields["has_mean"] = record.fields["n"] is not None


@migration("Factors", "Rotation", to=3)
def _drop_structure(record: Record) -> None:
    del record.fields["structure"]
