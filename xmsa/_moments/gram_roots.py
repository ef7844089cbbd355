"""Square roots of a Gram matrix: matrices R with ``R.T @ R`` equal to it."""

from collections.abc import Iterable

from .._arrays.columns import deviations
from .._arrays.core import device, namespace
from .._arrays.floats import reciprocal, root
from .._arrays.linalg import matmul, r_factor, upper_cholesky
from .._arrays.types import Array
from .._input.batches import Batch
from .._runtime.tiles import row_tiles
from .floats import Mean


def equilibrated_eigh(gram: Array, norms: Array) -> tuple[Array, Array]:
    """The rising eigenpairs of `gram` for columns divided by their `norms`. A zero column has the value 1."""
    xp, inverse = namespace(gram), reciprocal(norms)
    filler = xp.eye(norms.shape[0], dtype=xp.bool, device=device(gram)) & (norms == 0)
    return xp.linalg.eigh(xp.where(filler, 1.0, gram * inverse * inverse[:, None]))


def gram_root(gram: Array, norms: Array) -> Array:
    """A root whose error in each column is relative to that column's entry in `norms`."""
    if (upper := upper_cholesky(gram)) is not None:
        return upper
    values, vectors = equilibrated_eigh(gram, norms)
    return (vectors * root(values)).T * norms


def refined_gram_root(gram: Array, tiles: Iterable[Array]) -> Array:
    """A root of ``gram = z.T @ z`` that resolves as much as a QR of z, whose rows the `tiles` give.

    The eigenvectors of `gram` separate its weak directions from the rest. Only those are measured again, and
    a step of block Cholesky joins the two parts. For k weak directions of p, that takes O(npk) time.
    """
    xp = namespace(gram)
    norms = root(xp.linalg.diagonal(gram))
    values, vectors = equilibrated_eigh(gram, norms)
    k = int(xp.count_nonzero(values < xp.finfo(gram.dtype).eps ** 0.5))
    weak, strong = vectors[:, :k], vectors[:, k:]
    lengths = xp.sqrt(values[k:])
    upper = (strong * lengths).T
    if k == 0:
        return upper * norms

    inverse = reciprocal(norms)[:, None]
    axes = weak * inverse
    cross, inner = xp.zeros_like(weak), xp.zeros_like(gram[:k, :k])
    for tile in tiles:
        scores = matmul(tile, axes)
        cross += matmul(tile.T, scores)
        inner += matmul(scores.T, scores)
    coupling = matmul(strong.T, cross * inverse) / lengths[:, None]
    schur = inner - matmul(coupling.T, coupling)
    lower = gram_root(schur, root(xp.linalg.diagonal(inner)))
    return xp.concat([upper + matmul(coupling, weak.T), matmul(lower, weak.T)]) * norms


def centred_root(batch: Batch, mean: Mean, gram: Array, unit: Array | None) -> Array:
    """A root, as accurate as a QR's, of the `gram` matrix of the rows of `batch` over `unit`, less `mean`."""
    n, p = batch.x.shape

    def centred(rows: slice) -> Array:
        z = deviations(batch.x[rows, :], mean.center, unit)
        z -= mean.remainder
        if batch.weights is not None:
            z *= namespace(z).sqrt(batch.weights[rows])[:, None]
        return z

    if n <= 2 * p:
        return r_factor(centred(slice(0, n)))
    return refined_gram_root(gram, map(centred, row_tiles(batch.x, least=512)))
