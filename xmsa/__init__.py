"""Fast, exact multivariate statistics on NumPy, PyTorch and CuPy."""

import importlib
from types import ModuleType

from ._backend import StatisticalWarning, kernel_policy  # noqa: F401
from ._cluster import *  # noqa: F403
from ._decomposition import *  # noqa: F403
from ._distance import *  # noqa: F403
from ._moments import *  # noqa: F403
from ._regression import *  # noqa: F403
from ._saving import load, save  # noqa: F401
from ._scaling import *  # noqa: F403

__version__ = "0.1.0"

_ADAPTERS = ("distributed", "estimators", "nn", "plot")


def __getattr__(name: str) -> ModuleType:
    """Import an adapter when it is first used, since each loads a large library."""
    if name in _ADAPTERS:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
