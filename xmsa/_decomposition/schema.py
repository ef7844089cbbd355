"""What saved files hold of this topic's results."""

import dataclasses
from typing import Any

from .._moments.results import ColumnMoments
from .._results.schema import ARRAY, Record, added, declare, migration
from .._scaling.fitted import Scaler
from .components import PCA, zca_matrix
from .ranking import Composite

#: The cross-products of up to so many columns, which take 2 MB, are always saved with a fit.
_NARROW = 512


def _compact(fit: PCA) -> PCA:
    """`fit` in O(pk) numbers: without the cross-products, where they would be most of the file."""
    if fit.scale.shape[0] <= max(_NARROW, 4 * fit.n_components):
        return fit
    moments = fit.moments._without_cross_products()
    return dataclasses.replace(fit, moments=moments, _rank=fit.rank, _eigenvalues=fit.eigenvalues)


def _restore(rank: int, eigenvalues: Any, **fields: Any) -> PCA:
    zca = zca_matrix(fields["weights"], fields["components"], fields["whiten"])
    return PCA(**fields, zca=zca, _rank=rank, _eigenvalues=eigenvalues)


@migration("PCA", to=3)
def _drop_derived(record: Record) -> None:
    del record.fields["explained_ratio"], record.fields["zca"]


added("PCA", 3, missing="raise", effective_n=None)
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
        "missing": str,
        "effective_n": int | None,
    },
    restore=_restore,
    store=_compact,
)
added("Composite", 3, scaler=None, missing="raise", dropped=None, ideal=None, fill=None)
declare(
    Composite,
    {
        "scores": ARRAY,
        "ranks": ARRAY,
        "order": ARRAY,
        "weights": ARRAY,
        "pca": PCA | None,
        "scaler": Scaler | None,
        "fragile": tuple,
        "rank_intervals": ARRAY | None,
        "sign_flips": ARRAY | None,
        "rows": tuple | None,
        "missing": str,
        "dropped": ARRAY | None,
        "ideal": ARRAY | None,
        "fill": ARRAY | None,
    },
)
