"""Hierarchical clustering of rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from .._arrays.core import from_host, namespace
from .._arrays.floats import quiet_overflow
from .._arrays.indexing import empty, filled, positions, reduce_into, where_true
from .._arrays.types import A, Array
from .._distance.duplicates import first_copies
from .._distance.metrics import Metric, missing_rule, own_name
from .._distance.spaces import Points, Space
from .._errors import InputError
from .._input.frames import row_names
from .._input.missing import Missing
from .._input.names import require_same_rows
from .._input.types import Data
from .._messages import Code
from .._options import require_option
from .._runtime.kernels import job
from .._runtime.progress import progress
from .._runtime.ranks import agreed
from .._runtime.tiles import holding_tile_size
from .assembly import assemble
from .drivers.rounds import Merges
from .lance_williams import RULES, Method, Rule
from .memory import refuse_early, within_memory
from .plan import Plan, kernel_saving, make_plan
from .stages import follow_plan
from .tree import Tree, metric_fields
from .weights import checked_weights, incomplete, open_weighted_space, rows_of

METHODS = get_args(Method)
# Merging goes this much past max_height, and the finished heights decide.
_OVERSHOOT = 1 + 1e-6


def _distinct(space: Space, method: Method, size: Array) -> tuple[Space, Array, Array, list[Merges]]:
    """The space of the distinct rows, their first rows and sizes, and the merges of their copies.

    Equal rows would take a round each, so they are merged beforehand. But where other rows may tie with a
    copy, the order of those merges changes the later heights of weighted linkage.
    """
    xp = namespace(space.like)
    rows = positions(space.n, space.like)
    if not isinstance(space, Points) or (method == "weighted" and not space.measure.separates):
        return space, rows, size, []
    if (first := first_copies(space.x, space.remainder)) is None:
        return space, rows, size, []
    copies = where_true(first != rows)
    copies = copies[xp.argsort(first[copies], stable=True)]
    counts = xp.zeros_like(size)
    merges = first[copies], copies, space.to_itself(copies)
    reduce_into(counts, first, size, "add")
    distinct = where_true(first == rows)
    return replace(space.take(distinct), like=size), distinct, counts[distinct], [merges]


def _starting_sizes(space: Space, rule: Rule, weights: np.ndarray | None) -> tuple[Space, Array]:
    """Sizes of at least 1, as the searches expect, and the space with what that takes from Ward's heights."""
    if weights is None:
        return space, filled(space.n, 1, space.like)
    weights = weights[rows_of(space)]
    root = 2.0 ** math.floor(math.log2(weights.min()) / 2)
    space = replace(space, factors=(*space.factors, root)) if rule.ward else space
    return space, from_host(weights / root / root, space.like, space.like.dtype)


def _require_amount(value: Any, name: str, meaning: str) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0
    ):
        template = "{argument} must be {meaning} that is not negative, or None, not {value!r}."
        raise InputError(name, template, meaning=meaning, value=value)


def build_tree(
    planner: Callable[..., Plan],
    x: Any,
    method: Method,
    metric: str,
    params: dict[str, Any],
    memory_limit: float | None,
    max_height: float | None,
    missing: Missing | None = None,
    weights: Any = None,
) -> Tree:
    """`linkage`, by the plan that `planner` gives for the arguments of `make_plan`."""
    rule = RULES[method]
    metric = own_name(metric)
    missing = missing_rule(missing, metric)
    if rule.geometric and missing == "pairwise" and metric != "gower":
        template = (
            "The {method} method needs Euclidean distances, which {option} does not give. "
            "Use 'average', or pass {remedy}."
        )
        options = {"option": Code("missing", missing), "remedy": Code("missing", "drop")}
        raise InputError("missing", template, method=method, **options)
    if metric != "precomputed":
        refuse_early(x, memory_limit)
    require_same_rows(weights, "weights", x)
    weights = None if weights is None else checked_weights(weights, missing)
    space, like, estimated = open_weighted_space(x, metric, params, {}, missing, weights)
    n, dropped = space.n, incomplete(space, weights)
    like = empty((1,), like)  # A converted copy of x is not kept for its dtype's sake.
    if rule.geometric and not space.euclidean:
        template = (
            "The {method} method needs Euclidean distances, not {metric}. Use 'average', "
            "or transform the rows (for cosine, to unit length) and leave the metric out."
        )
        raise InputError("metric", template, method=method, metric=Code("metric", metric))
    space = space.squared() if rule.geometric else space
    space, size = _starting_sizes(space, rule, weights)
    ceiling = math.inf if max_height is None else float(max_height) * _OVERSHOOT
    for factor in space.factors:
        ceiling /= factor

    with quiet_overflow(), job(*kernel_saving(space, rule)):
        space, first_row, size, copies = _distinct(space, method, size)
        space, room = within_memory(space, x, n, memory_limit)
        plan = agreed(planner(space, rule, ceiling * ceiling if rule.geometric else ceiling, room))
        with holding_tile_size(space.tile_size), progress("linkage", space.n - 1, "merges"):
            stages = {"equal rows": copies} | follow_plan(plan, space, first_row, size)
        rounds = [merges for stage in stages.values() for merges in stage]
        merges, heights, sizes = assemble(n, rounds, sort=rule.reducible, whole=ceiling == math.inf)
        heights = np.sqrt(np.maximum(heights, 0)) if rule.geometric else heights
        for factor in space.factors:
            heights = heights * factor
        arrays = from_host(merges, like), from_host(heights, like, like.dtype), from_host(sizes, like)
    algorithm = ", ".join(name for name, stage in stages.items() if stage)
    fields = metric_fields(x, params | estimated, like)
    if weights is not None:
        fields["weights"] = from_host(weights, like)
    if dropped is not None:
        fields["dropped"] = from_host(dropped, like)
    tree = Tree(*arrays, n, method, metric, row_names(x), algorithm=algorithm, missing=missing, **fields)
    return tree if max_height is None else tree._up_to(float(max_height))


def linkage(
    x: Data[A],
    method: Method = "average",
    metric: Metric | Literal["precomputed"] = "euclidean",
    *,
    weights: Data[Any] | None = None,
    memory_limit: float | None = None,
    max_height: float | None = None,
    missing: Missing | None = None,
    **params: Any,
) -> Tree[A]:
    r"""Cluster rows hierarchically and exactly, without storing all their distances.

    Parameters
    ----------
    x : array or data frame (n, p)
        With ``metric="precomputed"``, a square or condensed matrix of distances. A gradient is not followed.
    method : str, default "average"
        ``single``, ``complete``, ``average``, ``weighted``, ``ward``, ``centroid`` or ``median``, with
        SciPy's heights. The last three need a Euclidean metric, as ``seuclidean`` and ``mahalanobis`` are.
    metric : str, default "euclidean"
        As for `pdist`, or ``"precomputed"``.
    weights : array (n,), optional
        A row of weight w counts as w equal rows that are already merged, also in a default ``V`` or ``VI``.
        Weights need not be whole. A row of weight 0 is no leaf, and has the label -1 in every cut.
    memory_limit : float, optional
        The most working memory, in bytes. By default, 80% of what is free on the device of `x`. It changes
        the speed, never the tree.
    max_height : float, optional
        Stop before the first merge above this height, which is much faster if that is early.
    missing : {"raise", "drop", "pairwise"}, optional
        As for `pdist`. Dropped rows are no leaves, but `Tree.cut` still lines up with `x`. The last three
        methods cannot take ``"pairwise"``.
    **params
        The parameters of the metric.

    Returns
    -------
    Tree

    Raises
    ------
    MemoryError
        At once, if even the O(np) working arrays do not fit.

    Notes
    -----
    Each step merges the two closest clusters. For clusters $A$ and $B$ of $n_A$ and $n_B$ rows, with
    centroids $c_A$ and $c_B$, the distance $d(A, B)$ is:

    | Method | Distance |
    |---|---|
    | `single` | $\min d(a, b)$ over $a \in A$, $b \in B$ |
    | `complete` | $\max d(a, b)$ |
    | `average` | $\sum d(a, b) / (n_A n_B)$ |
    | `weighted` | $(d(S, B) + d(T, B)) / 2$, where $A$ was merged from $S$ and $T$ |
    | `ward` | $\sqrt{2 n_A n_B / (n_A + n_B)} \, \lVert c_A - c_B \rVert$ |
    | `centroid` | $\lVert c_A - c_B \rVert$ |
    | `median` | $\lVert m_A - m_B \rVert$, where $m_A = (m_S + m_T) / 2$ |

    Single linkage is a minimum spanning tree, by Borůvka's algorithm. Centroid and median linkage take the
    closest pair from a priority queue. The others merge all mutual nearest neighbours at once, round after
    round, and finish with nearest-neighbour chains. `Tree.algorithm` says what ran.

    Distances that agree to 11 digits are tied. Of tied pairs of clusters, that with the lowest first row
    merges first, then that whose other cluster has the lowest first row. Single linkage applies the same
    order to the two rows that link the clusters.

    References
    ----------
    Lance, G. N. and Williams, W. T. (1967). A general theory of classificatory sorting strategies.
    *The Computer Journal* 9(4), 373-380.

    Müllner, D. (2011). Modern hierarchical, agglomerative clustering algorithms. arXiv:1109.2378.

    Examples
    --------
    >>> import xmsa
    >>> tree = xmsa.linkage([[0], [1], [5], [7]])
    >>> tree.heights.tolist(), tree.cut(2).tolist()
    ([1.0, 2.0, 5.5], [0, 0, 1, 1])
    """
    require_option(method, "method", Method)
    _require_amount(memory_limit, "memory_limit", "a number of bytes")
    _require_amount(max_height, "max_height", "a distance")
    return build_tree(make_plan, x, method, metric, params, memory_limit, max_height, missing, weights)
