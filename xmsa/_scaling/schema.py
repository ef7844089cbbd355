"""What saved files hold of this topic's results."""

from .._results.schema import ARRAY, FLOAT, added, declare
from .fitted import Scaler

declare(
    Scaler,
    {
        "method": str,
        "center": ARRAY,
        "constant": ARRAY,
        "columns": tuple | None,
        "precision": str,
        "spread": ARRAY,
        "unit": ARRAY | None,
        "remainder": ARRAY | None,
        "noise": ARRAY | None,
        "ideal": ARRAY | None,
        "low": FLOAT,
        "span": FLOAT,
        "missing": str,
        "dropped": ARRAY | None,
    },
)

added("Scaler", 3, missing="raise", dropped=None)
