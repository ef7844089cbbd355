"""The columns that a formula needs from the file."""

import re
from typing import NamedTuple

import polars as pl

from ..._input.formulas.parsing import parse_formula
from ..._messages import listed
from ..messages import DataError, quoted

# Only the dot, which stands for all other columns, can bring this one into a formula.
_WITNESS = "_all_other_columns_"


class Variables(NamedTuple):
    """With a dot, the predictors are the usual columns, with the `named` and without the `excluded`."""

    response: str
    named: list[str]
    excluded: list[str]
    has_dot: bool


def variables(formula: str, known: list[str]) -> Variables:
    parsed = parse_formula(formula, pl.DataFrame(schema=[*known, _WITNESS]), True)
    responses, used = (
        list(dict.fromkeys(str(name) for request in requests for name in request.variables))
        for requests in (parsed.responses, parsed.factors)
    )
    if unknown := [name for name in (*responses, *used) if name not in (*known, _WITNESS)]:
        template = (
            "--formula: there is no column {key!r}. Choose among {names}, and put a name with spaces or "
            "signs in `backquotes`."
        )
        raise DataError(template, key=unknown[0], names=listed(map(quoted, known), 30))
    if len(responses) > 1 or len(parsed.responses) > 1:
        raise DataError("--formula takes one column before the ~. Run the command once for each.")
    if _WITNESS not in used:
        return Variables(responses[0], used, [], False)
    named = [name for name in used if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", formula)]
    return Variables(responses[0], named, [name for name in known if name not in (*used, *responses)], True)
