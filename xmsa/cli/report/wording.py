"""How numbers, rows and variables are written, so that every section does it alike."""

import math

import numpy as np
import polars as pl

from ..._messages import listed, say
from ..dataset import Dataset

percent = "{:z.1%}".format
two_decimals = "{:z.2f}".format
three_decimals = "{:z.3f}".format
four_decimals = "{:z.4f}".format


def significant(value: float) -> str:
    """At least four significant digits, with an exponent only if the zeros could not be counted."""
    if value == 0 or not math.isfinite(value):
        return f"{value:zg}"
    exponent = int(f"{value:.3e}".partition("e")[2])
    return f"{value:,.{max(0, 3 - exponent)}f}" if -7 < exponent < 15 else f"{value:.3e}"


def p_cell(p: float) -> str:
    return "< 0.0001" if p < 1e-4 else f"{p:.4f}"


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.4f}"


def sentences(*parts: str) -> str:
    """Chinese puts no space after a full stop."""
    return "".join(part if part.endswith("。") else part + " " for part in parts if part).rstrip()


def rows_named(labels: pl.Series, most: int = 10) -> str:
    """Rows by their labels, or by their numbers in the table as it was read."""
    if labels.dtype == pl.String:
        return listed(labels, most)
    if len(labels) == 1:
        return say("row {number}", number=labels[0])
    return say("rows {numbers}", numbers=listed(labels, most))


def with_units(data: Dataset) -> pl.Series:
    """The variables, each with its unit unless its name has it."""
    units = [data.units.get(name, "") for name in data.columns]
    pairs = zip(data.columns, units, strict=True)
    return pl.Series(say("Variable"), [name if unit in name else f"{name} ({unit})" for name, unit in pairs])


def high_and_low(variables: pl.Series, values: np.ndarray, least: float, most: int = 3) -> str:
    """The `most` variables whose `values` are farthest from 0, if by `least` or more. May be empty."""
    strongest = [j for j in np.argsort(-np.abs(values), stable=True)[:most] if abs(values[j]) >= least]
    high = listed(variables[int(j)] for j in strongest if values[j] > 0)
    low = listed(variables[int(j)] for j in strongest if values[j] < 0)
    if high and low:
        return say("high {high} and low {low}", high=high, low=low)
    if high:
        return say("high {high}", high=high)
    return low and say("low {low}", low=low)
