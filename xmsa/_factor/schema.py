"""What saved files hold of this topic's results."""

from .._results.schema import ARRAY, FLOAT, Record, declare, migration
from .adequacy import KMO, Sphericity
from .factors import Factors
from .rotation import Rotation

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
declare(KMO, {"overall": FLOAT, "per_variable": ARRAY, "columns": tuple | None})
declare(Sphericity, {"chi_square": FLOAT, "dof": int, "pvalue": FLOAT})


@migration("Factors", to=2)
def _note_means(record: Record) -> None:
    """Version 1 stored a fit to a matrix like one to centred rows, so only a missing `n` tells them apart."""
    record.fields["has_mean"] = record.fields["n"] is not None


@migration("Factors", "Rotation", to=3)
def _drop_structure(record: Record) -> None:
    del record.fields["structure"]
