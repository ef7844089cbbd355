"""The spectrum of a table with fewer rows than columns, from the products of its rows with each other."""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

from .._arrays.autograd import detach
from .._arrays.indexing import spans
from .._arrays.linalg import invert_upper, matmul
from .._arrays.namespace import device, namespace, on_cpu, widen
from .._arrays.types import Array
from .._input.batches import Batch
from .._moments.floats import eps_of
from .._moments.gram_roots import refined_gram_root
from .._moments.resolution import Sample, storage_noise
from .._moments.variances import ColumnMoments
from .._runtime.memory import require_memory
from .._runtime.threads import interruptible, parallel_map
from .spectrum import Rounding, Spectrum, eigh, is_graded, product_noise, root_spectrum, svd_error


class WideRoot(NamedTuple):
    """A root of the scatter with `height` rows, and the `storage_noise` of its data.

    ``columns(span)`` gives some of its columns as a new array of the widest float. Both are found on demand.
    """

    columns: Callable[[slice], Array]
    height: int
    noise: Callable[[], Array]

    @classmethod
    def of_rows(cls, x: Array, summary: ColumnMoments) -> "WideRoot":
        """The rows, less the one that Householder's reflection of their mean leaves empty."""
        xp, n = namespace(x), x.shape[0]
        center = detach(summary.center)

        def columns(span: slice) -> Array:
            z = widen(x[:, span]) - center[span]
            offset = xp.mean(z, axis=0)
            z -= offset + (z[0, :] - offset) / (1 + n**0.5)
            return z[1:, :]

        return cls(columns, n - 1, lambda: storage_noise(Batch(x), Sample.of(x), detach(summary.magnitude())))

    def scaled(self, summary: ColumnMoments, scale: Array) -> Callable[[slice], Array]:
        """`columns` for a root of the covariances of the columns divided by `scale`."""
        factor = namespace(scale).where(summary.constant, 0.0, summary.divisor() ** -0.5 / scale)

        def columns(span: slice) -> Array:
            z = self.columns(span)
            z *= factor[span]
            return z

        return columns


def wide_spectrum(root: WideRoot, summary: ColumnMoments, scale: Array) -> Spectrum:
    """The spectrum of the covariances of the columns divided by `scale`, with no p x p matrix."""
    xp, n, p = namespace(scale), root.height, scale.shape[0]
    require_memory(48 * n * n, scale, f"The products of {n + 1} rows", "Use fewer rows.")
    variances = (summary.spread() / scale) ** 2
    if float(xp.max(variances)) == 0:
        return Spectrum(variances[:0], lambda k: variances[:, None][:, :0])
    tiles = spans(p, max(512, (2**17 if on_cpu(scale) else 2**25) // n))
    scaled = root.scaled(summary, scale)

    def block(span: slice) -> Array:
        return detach(scaled(span))

    def products(group: slice) -> Array:
        return functools.reduce(
            operator.iadd, (matmul(z, z.T) for z in map(block, interruptible(tiles[group])))
        )

    groups = spans(len(tiles), -(-len(tiles) // (8 if n <= 512 else 2)))
    gram = functools.reduce(operator.iadd, parallel_map(products, groups, scale))
    values, left = eigh(gram)
    if is_graded(values, variances):
        require_memory(64 * n * p, scale, f"The SVD of {p} columns in mixed units", "Pass standardize=True.")
        return root_spectrum(block(slice(0, p)), Rounding.of(summary, scale, root.noise()), summary.precision)
    ill_conditioned = float(values[-1]) < eps_of(values) ** 0.5 * float(values[0])
    if ill_conditioned:
        square = refined_gram_root(gram, (block(tile).T for tile in tiles))
        left, singular, _ = xp.linalg.svd(square.T)
        values = singular[singular > svd_error(singular)] ** 2

    def leading(k: int) -> Array:
        require_memory(24 * p * k, scale, f"Keeping {k} components of {p} columns", "Lower n_components.")
        weights = (left[:, :k] / xp.sqrt(values[:k])).T
        vectors = xp.empty((k, p), dtype=values.dtype, device=device(scale))

        def fill(tile: slice) -> None:
            vectors[:, tile] = matmul(weights, block(tile))

        parallel_map(fill, tiles, scale)
        if ill_conditioned and k:  # Rounding mixes the strong components into the weak ones.
            return matmul(vectors.T, invert_upper(xp.linalg.cholesky(matmul(vectors, vectors.T)).T))
        return vectors.T

    if float(values[-1]) > float(xp.max(product_noise(summary, scale))):
        return Spectrum(values, leading)
    vectors = leading(values.shape[0])
    level = Rounding.of(summary, scale, root.noise()).level(vectors)
    kept = xp.nonzero(xp.sqrt(values) > level)[0]
    return Spectrum(xp.take(values, kept), lambda k: xp.take(vectors, kept[:k], axis=1))
