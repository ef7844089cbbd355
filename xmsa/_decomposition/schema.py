"""What saved files hold of this topic's results."""

import dataclasses
from typing import Any

from .._moments.results import ColumnMoments
from .._results.schema import ARRAY, Record, declare, migration
from .components import PCA, zca_matrix
from .composite import Composite

#: The cross-products of up to so many columns, which take 2 MB, are always saved with a fit.
_NARROW = 512


def _compact(fit: PCA) -> PCA:
    """`fit` in O(pk) numbers: without the cross-products, where they would be most of the file."""
    if fit.scale.shape[0] <= max(_NARROW, 4 * fit.n_components):
        return fit
    return dataclasses.replace(fit, moments=fit.moments._without_cross_products())


def _restore(**fields: Any) -> PCA:
    return PCA(**fields, zca=zca_matrix(fields["weights"], fields["components"], fields["whiten"]))


@migration("PCA", to=3)
def _drop_derived(record: Record) -> None:
    del record.fields["explained_ratio"], record.fields["zca"]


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
        "deviations": ARRAY,
        "scale": ARRAY,
        "weights": ARRAY,
        "moments": ColumnMoments,
    },
    restore=_restore,
    store=_compact,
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
