"""The options that say how to read a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """One field for each option of the same name. None leaves the choice to the file's contents.

    `missing` may also be "auto", which drops incomplete rows if most are complete. The categories of a
    `mixed` table are analysed even without a target. With `formula_only`, no other columns are read.
    """

    columns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    label: str | None = None
    target: str | None = None
    formula: str | None = None
    formula_only: bool = False
    categories: tuple[str, ...] = ()
    mixed: bool = False
    group: str | None = None
    by: str | None = None
    cluster_by: str | None = None
    drop_rows: tuple[str, ...] = ()
    na: tuple[str, ...] = ()
    missing: str | None = None
    drop_missing: bool = False
    totals: str | None = None
    matrix: bool | None = None
    observations: int | None = None
    header: bool | None = None
    skip_rows: int = 0
    skip_footer: int = 0
    max_rows: int | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    backend: str = "numpy"
    device: str | None = None
