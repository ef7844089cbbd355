"""What saved files hold of this topic's results."""

from .._moments.variances import ColumnMoments
from .._results.schema import ARRAY, declare
from .components import PCA
from .composite import Composite

declare(
    PCA,
    {
        "n_components": int,
        "rank": int,
        "eigenvalues": ARRAY,
        "components": ARRAY,
        "standardize": bool,
        "whiten": bool | str,
        "thresholds": ARRAY | None,
        "explained_ratio": ARRAY,
        "deviations": ARRAY,
        "scale": ARRAY,
        "weights": ARRAY,
        "zca": ARRAY | None,
        "moments": ColumnMoments,
    },
)
declare(
    Composite,
    {
        "scores": ARRAY,
        "ranks": ARRAY,
        "order": ARRAY,
        "weights": ARRAY,
        "pca": PCA,
        "fragile": tuple,
        "rank_intervals": ARRAY | None,
        "sign_flips": ARRAY | None,
        "rows": tuple | None,
    },
)
