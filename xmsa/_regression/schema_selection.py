"""What saved files hold of partial least squares and stepwise selection."""

from .._results.schema import ARRAY, SCHEMAS, declare
from . import schema as schema
from .pls import PLS, PLSPath
from .stepwise import Stepwise, StepwisePath

_PATH = {name: kind for name, kind in SCHEMAS["PCRPath"].fields.items() if name != "gcv"}
_COMPONENTS = {"n_components": int, "standardize": bool, "weight_vectors": ARRAY, "loading_vectors": ARRAY}

declare(PLSPath, _PATH)
declare(PLS, SCHEMAS["LinearModel"].fields | _COMPONENTS | {"path": PLSPath, "rule": str})
declare(StepwisePath, {"criterion": str, "steps": tuple, "df_resid": tuple, "rss": ARRAY, "values": ARRAY})
declare(
    Stepwise, SCHEMAS["Regression"].fields | {"selected": tuple, "n_candidates": int, "path": StepwisePath}
)
