"""What saved files hold of this topic's results."""

from .._results.schema import ARRAY, FLOAT, declare
from .neighbor_lists import Neighbors
from .neighbors import NeighborIndex

declare(
    Neighbors,
    {
        "indices": ARRAY,
        "distances": ARRAY,
        "offsets": ARRAY | None,
        "metric": str,
        "k": int | None,
        "radius": FLOAT | None,
        "names": tuple | None,
        "indexed_names": tuple | None,
        "dropped": ARRAY | None,
    },
)
declare(
    NeighborIndex,
    {
        "rows": ARRAY,
        "metric": str,
        "missing": str,
        "names": tuple | None,
        "columns": tuple | None,
        "w": ARRAY | None,
        "p": FLOAT | None,
        "V": ARRAY | None,
        "VI": ARRAY | None,
        "categorical": tuple | None,
        "asymmetric": tuple | None,
        "categories": tuple | None,
    },
    restore=NeighborIndex._from_fields,
)
