"""Fast, exact multivariate statistics on NumPy, PyTorch and CuPy."""

from . import distributed  # noqa: F401
from ._backend import StatisticalWarning  # noqa: F401
from ._cluster import *  # noqa: F403
from ._decomposition import *  # noqa: F403
from ._distance import *  # noqa: F403
from ._moments import *  # noqa: F403
from ._regression import *  # noqa: F403
from ._scaling import *  # noqa: F403

__version__ = "0.1.0"
