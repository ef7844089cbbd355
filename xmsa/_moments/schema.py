"""What saved files hold of this topic's results."""

from .._results.schema import ARRAY, FLOAT, Record, added, declare, migration
from .extremes import Extremes
from .pairs import Pairs
from .results import ColumnMoments, Moments

_COLUMNS = {
    "n": int | None,
    "total_weight": FLOAT | ARRAY,
    "center": ARRAY,
    "remainder": ARRAY,
    "products": ARRAY,
    "unit": ARRAY | None,
    "columns": tuple | None,
    "precision": str,
    "has_mean": bool,
    "weighted": bool,
    "dropped": ARRAY | None,
    "n_unused": int,
    "pairs": Pairs | None,
}
declare(Pairs, dict.fromkeys(("counts", "weights", "center", "remainder", "squares", "products"), ARRAY))
declare(ColumnMoments, _COLUMNS)
declare(Moments, _COLUMNS | {"corr_root": ARRAY | None, "noise": ARRAY | None, "huge_rows": tuple | None})
declare(Extremes, {"n": int, "low": ARRAY, "high": ARRAY, "columns": tuple | None, "dropped": ARRAY | None})

added("Moments", 2, corr_root=None, noise=None)
added("Extremes", 3, dropped=None)
added("Moments", 3, dropped=None, n_unused=0, pairs=None, huge_rows=None)
added("ColumnMoments", 3, dropped=None, n_unused=0, pairs=None)


@migration("Moments", "ColumnMoments", to=2)
def _note_weights(record: Record) -> None:
    fields = record.fields
    fields["weighted"] = fields["n"] is not None and bool(fields["total_weight"] != fields["n"])
