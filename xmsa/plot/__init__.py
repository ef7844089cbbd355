"""Pictures of results on any back end, drawn with Matplotlib.

Each function draws on `ax`, or on a new pyplot figure of a fitting size, and returns the axes.
"""

from .._extras import require_extra
from .._runtime.calls import guard_exports

with require_extra("matplotlib", "plot"):
    from ._biplot import biplot
    from ._clusters import dendrogram, k_choice
    from ._components import loadings, scree
    from ._diagnostics import diagnostics
    from ._heatmap import heatmap
    from ._paths import pcr_path, pls_path, ridge_path, stepwise_path, vip
    from ._ranking import ranking

__all__ = [
    "biplot",
    "dendrogram",
    "diagnostics",
    "heatmap",
    "k_choice",
    "loadings",
    "pcr_path",
    "pls_path",
    "ranking",
    "ridge_path",
    "scree",
    "stepwise_path",
    "vip",
]

guard_exports(globals())
