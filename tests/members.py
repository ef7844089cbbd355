"""Asking a result for everything that it offers."""

import inspect
import re

import numpy as np

from xmsa._arrays.core import is_array
from xmsa._results.base import Result

#: Conversions, inner workings, and parts that are fixed only up to a change of basis.
UNASKED = {
    *("wald_test", "coding"),
    *("stable_clusters", "from_scipy", "reordered", "adjusted_rand_index"),
    *("to", "to_frame", "from_matrix", "select", "outline", "directions", "effects"),
    *("of_batch", "of_triangle", "is_wide", "uncentred", "penalised", "compressed", "without_noise"),
}


def offered(value, name, x, y, *, documented=False):
    """Every array and number within `value`, by name. Methods are applied to `x` and `y`.

    With `documented`, attributes that the class's docstring does not mention are left out.
    """
    if type(value).__name__ in ("Variables", "QRSummary", "Coding"):  # The inner workings of regressions.
        return {}
    if not isinstance(value, Result):
        return {name: value} if isinstance(value, int | float | np.generic) or is_array(value) else {}
    found, mentioned = {}, set(re.findall(r"\w+", type(value).__doc__))
    for member in sorted({*dir(value)} - UNASKED):
        if member.startswith("_") or (member == "robust" and "robust" in name):
            continue
        part = getattr(value, member)
        if inspect.ismethod(part):
            if part.__func__ is Result.summary or (member == "collinearity" and "wide" in name):
                continue
            if member == "transform" and getattr(value, "pca", None) and getattr(value, "ideal", 0) is None:
                continue  # An old Composite does not know which way is better.
            given = {"x": x, "y": y, "k": 2}
            if "scores" in (wanted := inspect.signature(part).parameters):
                given["scores"] = value.transform(x)
            part = part(**{key: given[key] for key in wanted if key in given})
        elif documented and member not in mentioned:
            continue
        found |= offered(part, f"{name}.{member}", x, y, documented=documented)
    return found
