"""The spectrum of a table with fewer rows than columns, from the products of its rows with each other."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._arrays.core import detach, namespace, widen
from .._arrays.indexing import empty, spans
from .._arrays.linalg import invert_upper, matmul
from .._arrays.types import Array
from .._input.batches import Batch
from .._messages import Code, Message
from .._moments.floats import eps_of
from .._moments.gram_roots import refined_gram_root
from .._moments.resolution import Sample, storage_noise
from .._moments.results import ColumnMoments
from .._runtime import thresholds
from .._runtime.memory import require_memory
from .._runtime.threads import interruptible, parallel_map
from .._runtime.tiles import tile_size
from .n_components import require_room
from .spectrum import Spectrum, eigh, is_graded, noise_level, noise_variance, root_spectrum, svd_error


class WideRoot(NamedTuple):
    """The `rows` of a table as they are; or, with the `storage_noise` of its data, a root of its scatter."""

    rows: Array
    noise: Array | None = None

    @property
    def height(self) -> int:
        return self.rows.shape[0] - 1 if self.noise is None else self.rows.shape[0]

    def scaled(self, summary: ColumnMoments, scale: Array) -> Callable[[slice], Array]:
        """A function that gives some columns of a root of the covariances, once divided by `scale`."""
        xp = namespace(scale)
        factor = xp.where(summary.constant, 0.0, summary.divisor() ** -0.5 / scale)

        def columns(span: slice) -> Array:
            if self.noise is not None:
                return self.rows[:, span] * factor[span]
            # Householder's reflection moves the mean into the first row, and the others are a root.
            z = widen(self.rows[:, span]) - detach(summary.center)[span]
            offset = xp.mean(z, axis=0)
            z -= offset + (z[0, :] - offset) / (1 + z.shape[0] ** 0.5)
            z *= factor[span]
            return z[1:, :]

        return columns

    def storage_noise(self, summary: ColumnMoments) -> Array:
        if self.noise is not None:
            return self.noise
        return storage_noise(Batch(self.rows), Sample.of(self.rows), summary.magnitude())


def wide_spectrum(root: WideRoot, summary: ColumnMoments, scale: Array) -> Spectrum:
    """The spectrum of the covariances of the columns divided by `scale`, with no p x p matrix."""
    xp = namespace(scale)
    n, p = root.height, scale.shape[0]
    what = Message("The products of {n} rows", n=n + 1)
    require_memory(48 * n * n, scale, what, Message("Use fewer rows."))
    variances = (summary.spread() / scale) ** 2
    tiles = spans(p, max(thresholds.WIDE_TILE_COLUMNS, tile_size(scale, arrays=4) // n))
    scaled = root.scaled(summary, scale)

    def block(span: slice) -> Array:
        return detach(scaled(span))

    def products(group: slice) -> Any:
        return sum(matmul(z, z.T) for z in map(block, interruptible(tiles[group])))

    partial_sums = 8 if n <= thresholds.WIDE_PARTIAL_SUM_ROWS else 2
    gram: Any = sum(parallel_map(products, spans(len(tiles), math.ceil(len(tiles) / partial_sums)), scale))
    values, left = eigh(gram)
    if is_graded(values, variances):
        remedy = Message("Pass {option}.", option=Code("standardize", True))
        require_memory(64 * n * p, scale, Message("The SVD of {p} columns in mixed units", p=p), remedy)
        return root_spectrum(summary, scale, block(slice(0, p)), root.storage_noise(summary))
    ill_conditioned = float(values[-1]) < eps_of(values) ** 0.5 * float(values[0])
    if ill_conditioned:
        square = refined_gram_root(gram, (block(tile).T for tile in tiles))
        left, singular, _ = xp.linalg.svd(square.T)
        values = singular[singular > svd_error(singular)] ** 2

    def leading(k: int) -> Array:
        require_room(24 * p * k, k, scale)
        weights = (left[:, :k] / xp.sqrt(values[:k])).T
        vectors = empty((k, p), values)

        def fill(tile: slice) -> None:
            vectors[:, tile] = matmul(weights, block(tile))

        parallel_map(fill, tiles, scale)
        if ill_conditioned and k:  # Rounding mixes the strong components into the weak ones.
            return matmul(vectors.T, invert_upper(xp.linalg.cholesky(matmul(vectors, vectors.T)).T))
        return vectors.T

    if float(values[-1]) > float(xp.max(noise_variance(summary, scale, variances))):
        return Spectrum(values, leading)
    vectors = leading(values.shape[0])
    kept = xp.nonzero(xp.sqrt(values) > noise_level(summary, scale, root.storage_noise(summary), vectors))[0]
    return Spectrum(xp.take(values, kept), lambda k: xp.take(vectors, kept[:k], axis=1))
