"""How reliable a scale each factor's variables would make."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import xmsa

from ..._messages import listed, say
from ..dataset import Dataset
from .sections import Section, attributes
from .wording import three_decimals

# The usual floor for a scale, after Nunnally.
_RELIABLE = 0.7
# Items whose deviations differ by more are in different units, and their plain sum means nothing.
_ALIKE = 3


def add_reliability(
    section: Section, data: Dataset, loadings: np.ndarray, markers: list[list[int]], reverse: Sequence[str]
) -> None:
    """With no items to `reverse`, those are reversed whose loadings are negative."""
    std = data.moments.to("numpy").std
    scales: list[dict[str, Any]] = []
    for j, items in enumerate(markers):
        if len(items) < 2:
            continue
        chosen = [data.columns[i] for i in items]
        negative = [data.columns[i] for i in items if loadings[i, j] < 0]
        turned = [name for name in chosen if name in (reverse or negative)]
        try:
            result = xmsa.reliability(data.moments.select(chosen), reverse=turned, missing=data.missing)
        except xmsa.InputError:  # Their sum is constant, or their correlations are impossible.
            section.text("The variables of F{number} make no scale.", number=j + 1)
            continue
        scale: dict[str, Any] = {"factor": f"F{j + 1}", "items": chosen, "reversed": turned}
        scale |= attributes(result, "alpha standardized_alpha omega")
        scales.append(scale | ({} if std[items].max() <= _ALIKE * std[items].min() else {"alpha": None}))
    section.facts["reliability"] = scales
    if not scales:
        return
    section.remark(
        "Reliability is that of the sum of the variables that mark a factor. Alpha is given only if they "
        "have like scales, and omega for three or more."
    )
    columns = {
        say("Factor"): [scale["factor"] for scale in scales],
        say("Items"): [len(scale["items"]) for scale in scales],
        say("Alpha"): [scale["alpha"] for scale in scales],
        say("Standardised alpha"): [scale["standardized_alpha"] for scale in scales],
        say("Omega"): [scale["omega"] for scale in scales],
        say("Reversed"): [listed(scale["reversed"], 4) for scale in scales],
    }
    section.table(say("Reliability"), columns, three_decimals)
    if weak := listed(scale["factor"] for scale in scales if scale["standardized_alpha"] < _RELIABLE):
        section.text("Standardised alpha is below 0.7, the usual floor for a scale, for {names}.", names=weak)
