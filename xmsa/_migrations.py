"""The version of the file format, and the steps that bring older files up to it."""

import math
from collections.abc import Callable
from typing import Any

VERSION = 2

#: The fields that version 2 added, where every older result has the same value.
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    "Moments": {"corr_root": None, "noise": None},
    "Tree": {"w": None, "p": None, "V": None, "VI": None, "columns": None},
    "KChoice": {"at_edge": False},
    "Outline": {"spans_constant": False, "rounding": None},
    "Design": {"balanced": None},
    "Regression": {"null": None, "centred": None},
    "RidgePath": {"corrected_gcv": None},
    "PCRPath": {"gcv": None},
}


def _from_1_to_2(kind: str, fields: dict[str, Any]) -> None:
    """Version 1 stored a fit to a matrix like one to centred rows, so only a missing `n` tells them apart."""
    fields.update(_ADDED_IN_2.get(kind, {}))
    if kind in ("Moments", "ColumnMoments"):
        fields["weighted"] = fields["n"] is not None and bool(fields["total_weight"] != fields["n"])
    if kind in ("Factors", "Outline"):
        fields["has_mean"] = fields["n"] is not None
    if kind == "Outline":
        fields["repeated"] = math.isnan(fields["log_weight"])  # As it was for weighted Moments alone.
        if fields["repeated"]:
            fields["log_weight"] = 0.0


#: ``MIGRATIONS[v](kind, fields)`` changes the fields of one result, in place, from version v to v + 1.
MIGRATIONS: dict[int, Callable[[str, dict[str, Any]], None]] = {1: _from_1_to_2}
