"""What saved files hold of this topic's results."""

from .._results.schema import ARRAY, FLOAT, added, declare
from .quality import KChoice
from .tree import Tree

declare(
    Tree,
    {
        "merges": ARRAY,
        "heights": ARRAY,
        "sizes": ARRAY,
        "n": int,
        "method": str,
        "metric": str,
        "names": tuple | None,
        "max_height": FLOAT | None,
        "w": ARRAY | None,
        "p": FLOAT | None,
        "V": ARRAY | None,
        "VI": ARRAY | None,
        "columns": tuple | None,
        "algorithm": str | None,
        "categorical": tuple | None,
        "asymmetric": tuple | None,
        "missing": str,
        "dropped": ARRAY | None,
    },
)
declare(
    KChoice,
    {
        "ks": tuple,
        "best": int,
        "silhouette": ARRAY,
        "calinski_harabasz": ARRAY | None,
        "davies_bouldin": ARRAY | None,
        "at_edge": bool,
        "dropped": ARRAY | None,
    },
)

added("Tree", 2, w=None, p=None, V=None, VI=None, columns=None)
added("KChoice", 2, at_edge=False)
added("KChoice", 3, dropped=None)
added("Tree", 3, algorithm=None, categorical=None, asymmetric=None, missing="raise", dropped=None)
