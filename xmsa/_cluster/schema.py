"""What saved files hold of this topic's results."""

from .._results.schema import ARRAY, FLOAT, added, declare
from .classifier import Classifier
from .profiles import Profile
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
        "weights": ARRAY | None,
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
        "coverage": ARRAY | None,
    },
)
declare(
    Profile,
    {
        "clusters": tuple,
        "sizes": ARRAY,
        "means": ARRAY | None,
        "medoids": ARRAY,
        "spreads": ARRAY,
        "n_noise": int,
        "method": str,
        "metric": str,
        "medoid_names": tuple | None,
        "columns": tuple | None,
        "missing": str,
        "dropped": ARRAY | None,
        "_classifier": Classifier,
    },
)
declare(
    Classifier,
    {
        "rows": ARRAY,
        "owners": ARRAY,
        "shares": ARRAY,
        "factors": ARRAY,
        "variances": ARRAY | None,
        "width": int,
        "ranges": ARRAY | None,
        "categories": tuple | None,
        "w": ARRAY | None,
        "p": FLOAT | None,
        "V": ARRAY | None,
        "VI": ARRAY | None,
        "categorical": tuple | None,
        "asymmetric": tuple | None,
    },
)

added("Tree", 2, w=None, p=None, V=None, VI=None, columns=None)
added("KChoice", 2, at_edge=False)
added("KChoice", 3, dropped=None, coverage=None)
added(
    "Tree", 3, algorithm=None, categorical=None, asymmetric=None, missing="raise", dropped=None, weights=None
)
