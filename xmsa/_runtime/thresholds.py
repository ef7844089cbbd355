"""Every size at which xmsa changes its way of working, with its unit and its reason.

None of these changes a result beyond rounding. The CPU's were measured on 2 cores; the GPU's are estimates.
"""

import math

import numpy as np

_EXTENSIONS = np.show_config(mode="dicts")["SIMD Extensions"]
#: Whether the CPU has AVX-512, under either of NumPy's names for it. Asking Numba would mean loading it.
_AVX512 = not {"AVX512F", "X86_V4"}.isdisjoint(_EXTENSIONS.get("baseline", []) + _EXTENSIONS.get("found", []))

# Kernels. An operation is one element-wise step of NumPy on one number, and takes about a nanosecond.

#: Operations. Compiling one module of kernels takes as long...
COMPILE_OPERATIONS = 2e9
#: ...loading it from the cache this long...
LOAD_OPERATIONS = 3e7
#: ...and starting Numba, before the first is loaded, this long.
NUMBA_OPERATIONS = 5e8

# Tiles and threads

#: Entries. About what the caches of one core hold.
CPU_TILE = 2**19
#: Entries. torch spreads each operation over all cores, and pays more to start one.
TENSOR_TILE = 2**20
#: Entries. A smaller tile leaves a GPU idle, and a larger one gains nothing.
LEAST_GPU_TILE, MOST_GPU_TILE = 2**19, 2**28
#: Bytes of a GPU's free memory for each entry of a tile, of which a step holds several in float64.
GPU_BYTES_PER_ENTRY = 256
#: Entries. A smaller table is not worth waking a thread for.
THREADED_ENTRIES = 2**19
#: Columns. Within this range BLAS wakes its threads for a p x p problem, but gains nothing from them.
BLAS_WAKES, BLAS_GAINS = 24, 320

# Ranks of a process group

#: Runs of a search's rows that each rank gets at the least, so that the ranks finish together...
RUNS_PER_RANK = 16
#: ...and the most rows in a run. So many neighbours share all the work that neighbours can.
LONGEST_DEALT_RUN = 256
#: Entries of a table that are sent at a time. They may need a copy on the device that sends them.
SENT_ENTRIES = 2**24

# Memory and progress

#: Bytes. Up to here, an allocation needs no look at the free memory, which takes longer than a small call.
ALWAYS_FITS = 2**26
#: Seconds before a progress bar appears.
PROGRESS_DELAY = 2.0

# Input

#: Least and most entries that small batches are joined into: enough to repay a summary, with little memory.
GATHERED_ENTRIES = (2**18, 2**22)
#: Rows for each column, within those limits. With fewer, merging p x p matrices costs more than the products.
GATHERED_ROWS_PER_COLUMN = 16
#: Cells. A larger frame is converted in pieces, where a method can take batches, to spare a whole copy.
LARGE_FRAME = 2**23
#: The pieces of such a frame, each of which must still be twice as tall as wide.
FRAME_PIECES = 16
#: Bytes. A memory map is read in batches of this size, so that a second look at one finds it in memory.
MAPPED_BYTES = 2**29
#: Summaries that one Dask task adds up. More would make a shallower tree that holds more memory.
DASK_FAN_IN = 8

# Stacks of matrices

#: Entries of a matrix. On a CPU, a larger one repays a call of its own, which can work in tiles.
STACKED_MATRIX = 2**17
#: Entries of the matrices that are taken together: enough to repay the steps, with little memory.
STACKED_ENTRIES = 2**23
#: Terms (pairs times columns) of the small tables that a thread measures in one call of a kernel.
STACKED_TERMS = 2**24

# Maps of rows

#: Entries. Up to here, one step over the whole table beats any tiles.
UNTILED_ENTRIES = 2**15
#: Rows. BLAS packs the weights anew for each tile, so many weights call for tiles up to this tall.
AFFINE_TILE_ROWS = 1024
#: Entries. From here on, a CPU tensor in a module's forward pass repays the overhead of tiles.
TILED_MODULE_ENTRIES = 2**18

# Moments

#: Columns. With AVX-512 the Gram kernel beats BLAS on any long table. With AVX2 it draws at 128 columns.
GRAM_KERNEL_COLUMNS = math.inf if _AVX512 else 96
#: Entries. A table up to this size is summed in one product, and in the widest float, which costs it nothing.
SMALL_TABLE = 2**12
#: Columns. Beyond this BLAS keeps the cores busy by itself, and a Gram matrix for each thread costs too much.
THREADED_GRAM_COLUMNS = 1536
#: Rows for each column. In a shorter table, BLAS's threads are still awake from the p x p algebra.
SHORT_GRAM_RATIO = 64
#: Rows. BLAS spreads a product with no more than this badly over its threads...
LONG_PRODUCT_ROWS = 512
#: ...and from so many entries on, splitting the inner axis among ours is worth it.
LONG_PRODUCT_ENTRIES = 2**18
#: (Most columns, rows). The rows in one product in the input's precision: more are faster, fewer more exact.
GRAM_RUNS = ((32, 256), (64, 512), (256, 1024), (math.inf, 2048))
#: Least and most entries in one call of the Gram kernel: enough to repay the call, few enough to interrupt...
GRAM_KERNEL_ENTRIES = (2**16, 2**21)
#: ...and to stay in the cache, if they must first be converted.
GRAM_KERNEL_CONVERTED_ENTRIES = (2**16, 2**17)

# Scaling

#: Entries. In a tensor up to this size, starting each operation costs more than its arithmetic.
SMALL_TENSOR_ENTRIES = 2**17

# Distances. A term is one column of one pair of rows.

#: Columns and terms. Beyond both, portable squared distances are faster as matrix products.
PRODUCT_COLUMNS, PRODUCT_TERMS = 4, 2**15
#: Terms. Up to here, autograd's record of a table is as fast as the formula of its gradient.
RECORDED_TERMS = 2**16
#: Terms. No step on a CPU has more, since Ctrl-C must wait for it: a matrix product, a tile of a gradient,
LONGEST_PRODUCT, LONGEST_GRADIENT = 2**31, 2**29
#: a kernel call on all pairs, one on listed pairs, and one on the members of clusters.
LONGEST_PAIRWISE, LONGEST_PAIRED, LONGEST_LINKED = 2**24, 2**20, 2**25
#: Entries whose extent one call of a kernel finds. Fewer would not repay waking a thread.
LONGEST_EXTENT = 2**20
#: Bytes of target rows that stay in a core's cache while other rows are measured against them.
CACHED_TARGET_BYTES = 2**18
#: Rows. A smaller block does not pay for reading the targets, or for the calls that it takes.
LEAST_BLOCK_ROWS = 64
#: Rows. So few are searched for close pairs one by one, without a grid.
GRID_ROWS = 128

# Searching for neighbours

#: Columns. Beyond, products screen faster than the Numba kernel does, and rank a list before it is measured.
PRODUCT_SCREEN_COLUMNS = 64
#: Mean ratio of a neighbour's squared distance to any point's. Below, the kernel's boxes beat products.
CLUMPED_RATIO = 0.25
#: Share of the probes' neighbours. If fewer are distinct, they are hubs.
HUB_SHARE = 0.3
#: Rows that show whether products can tell neighbours apart, and the share of them that may fail.
PRODUCT_PROBES, BLURRED_SHARE = 64, 0.04
#: Points for each pivot, the most pivots, and the rows for each pivot among which they are chosen.
PIVOT_POINTS, MOST_PIVOTS, PIVOT_CHOICES = 64, 96, 6
#: Points. A search's limits come from a sample of at least so many, and otherwise of one in so many.
LEAST_LIMIT_SAMPLE, LIMIT_SAMPLE_STRIDE = 256, 32
#: Columns of a tile of products. A few rows then still give each thread some tiles.
PRODUCT_TILE_COLUMNS = 2048
#: Share of a tile. If more is below the limits, pairs within a group are struck out before they are listed.
CROWDED_TILE_SHARE = 1 / 64
#: Points along a tile of stored products. Not a power of two, whose transpose would thrash the cache.
STORED_TILE_SIDE = 704
#: Entries. Rows of a tile that are this long repay a few calls of NumPy for each group of them.
FOLDED_ROW_ENTRIES = 512
#: Operations that the kernel saves for each pair, or for each of its columns if products would need float64.
#: They are halved, since it takes twice as long to compile as other modules.
SAVED_PER_SCREENED_PAIR, SAVED_PER_BLURRED_TERM = 0.3, 0.01
#: Operations that products in int16 save for each column of each pair.
SAVED_PER_WHOLE_TERM = 0.0035
#: Columns. Up to here a k-d tree prunes well enough to beat the screen, and with the farthest pairs of
#: clusters, to beat measuring all their members.
TREE_COLUMNS, TREE_FARTHEST_COLUMNS = 6, 8
#: Points that one thread sorts down to the leaves: they stay in its cache.
TREE_BLOCK_POINTS = 2**13
#: Searches that are worth waking a thread for: by points, and by the farthest members of clusters.
TREE_PIECE_POINTS, TREE_PIECE_CLUSTERS = 2**10, 2**5
#: Pieces into which more searches are cut, so that the threads finish together.
TREE_PIECES = 16
#: Terms in one call of the tree's search, which Ctrl-C must wait for.
TREE_CALL_TERMS = 2**24
#: Operations that compiled numbering saves for each merge, times five, as it compiles in a fifth of the time.
NUMBERING_WORTH = 5000
#: Times fewer clusters than a tree was built for, at which a new one repays its building.
TREE_SHRINKAGE = 3
#: Rounds that may make too few merges before chains take over. The last rounds of any run are fewer.
TREE_SLOW_ROUNDS = 48
#: Operations in a round: to start it, and for each cluster. And those of one merge in a chain.
TREE_ROUND_OPERATIONS, TREE_CLUSTER_OPERATIONS, TREE_MERGE_OPERATIONS = 1e5, 5, 1000
#: Merges, and chains begun, in one call of compiled code.
TREE_CALL_MERGES = 2**13
#: Times the median gap between neighbours, up to which one pass of chains merges...
TREE_CHAIN_REACH = 8
#: ...and the share of the clusters that it must merge away, for another pass to follow.
TREE_CHAIN_SHARE = 1 / 8
#: Terms (pairs times columns). Up to here, measuring all the pairs takes less time than a screen.
UNSCREENED_TERMS = 2**18
#: Candidates in a row's first list within a radius, and how many times longer each later list is.
FIRST_LIST, LIST_GROWTH = 16, 6
#: Indexed rows for each candidate. A list that is longer saves nothing over measuring them all.
ROWS_PER_CANDIDATE = 8
#: Candidates. A screen's later lists, which only ties and large radii need, stop at this length.
LONGEST_SCREENED_LIST = 128
#: Query rows in a tile of products, which BLAS needs to reach its speed, and the most indexed rows.
QUERY_TILE_ROWS, QUERY_TILE_COLUMNS = 192, 2**15
#: Query rows whose neighbours are counted, to see whether all those within a radius will fit in memory.
COUNTED_ROWS = 128
#: Operations that a k-d tree saves for each pair.
TREE_SAVED_PER_PAIR = 1.0
#: Query rows that repay the building of a k-d tree which is not kept.
TREE_QUERIES = 64
#: A tree's lists, which it sorts by insertion, are at most this times the root of the number of rows.
TREE_LIST_FACTOR = 4
#: Columns. Up to here neighbours are so close that a product, which cancels, cannot tell them apart.
SCREEN_FEW_COLUMNS = 8
#: Rows. The Numba screen holds group numbers in float32, which is exact below this.
NUMBA_SCREEN_ROWS = 2**24
#: Rows. The Triton screen has no bits for more.
TRITON_SCREEN_ROWS = 2**28
#: Terms in one call of the Numba screen: enough to repay its start, and few enough to interrupt.
LEAST_SCREEN_TERMS, MOST_SCREEN_TERMS = 2**18, 2**24
#: Share of the rows. If float32 cannot tell so many from their neighbours, the CPU screens in float64.
UNRESOLVED_SHARE = 0.01

# Clustering: handing over from one driver to the next

#: Clusters. Up to here, storing their matrix is faster than any search.
FEW_CLUSTERS = 2500
#: Clusters. With no more than these, merging one pair at a time in NumPy is faster than rounds.
CPU_HOST_CLUSTERS = 40
#: Clusters. The host merges as many sooner than a GPU can launch their rounds.
GPU_HOST_CLUSTERS = 1024
#: Slots. A larger matrix is worth copying, once half of them are dead.
COMPACTED_SLOTS = 100
#: A GPU's rounds cost more to launch and its matrix less to read, so its matrices are this much wider.
GPU_MATRIX_FACTOR = 8
#: Columns. Up to here, a CPU measures centroids as fast as it reads stored distances.
CENTROID_COLUMNS = 40
#: Clusters. A round that makes less than one merge for so many is slow.
CLUSTERS_PER_MERGE = 40
#: Merges of one pair at a time, that take as long as launching a round.
ROUND_MERGES = 8
#: Rounds, over which it is judged whether they have stalled.
STALL_ROUNDS = 12
#: Operations to store and read one entry of a matrix.
STORED_ENTRY_OPERATIONS = 100

# Clustering: rounds and shortlists

#: Searches allowed for each cluster at the start, and for each merge. When one cluster is the neighbour of
#: all, each of its merges would otherwise send all of them searching again, and the run would be cubic.
SEARCHES_PER_CLUSTER, SEARCHES_PER_MERGE = 3, 8
#: Searches that a round may always make.
LEAST_SEARCHES = 32
#: Share of a tile that a GPU searches in the time that it takes to launch a round.
FREE_TILE_SHARE = 1 / 16
#: Candidates in a cluster's shortlist, and at most in a point's under single linkage.
LIST_LENGTH, EDGE_LIST_LENGTH = 16, 8
#: Times a known neighbour's distance that a search reaches, so that its floor lasts a while.
LIST_REACH, EDGE_REACH = 1.3, 1.5
#: Searches that measuring a list again may cost: it spares the overhead of one, too.
LIST_SEARCHES = 2
#: Pairs of a tile that cost as much as a lone pair of points: Euclidean, which has a kernel, and other.
EUCLIDEAN_PAIR_COST, OTHER_PAIR_COST = 12, 48
#: Share of the points, and their least number, from which a cluster remembers its distances to all points.
LARGE_CLUSTER_SHARE, LARGE_CLUSTER_POINTS = 1 / 32, 16
#: Points in a ball for the triangle inequality, and the most balls.
CELL_SIZE, MOST_CELLS = 128, 1024
#: Points that a CPU searches for together, if memory allows, to repay a look at all the balls.
CELL_SEARCH_POINTS = 128

# Clustering: one pair at a time

#: Rows of a window. It grows while it is used up, and shrinks if it is not.
WINDOW_ROWS = 32, 1024
#: Rows. A window has failed if it holds more than these for each merge.
WINDOW_ROWS_PER_MERGE = 8
#: Numbers that compiled code reads before it returns, as it cannot be interrupted: merging, and searching.
MERGE_CALL_NUMBERS, SEARCH_CALL_NUMBERS = 2**30, 2**23
#: Merges in Python between two steps of the progress bar.
PYTHON_CALL_MERGES = 1024

# Clustering: measures of quality

#: Clusters. Up to here, a product with their indicators is the fastest way to sum by cluster.
INDICATOR_CLUSTERS = 48
#: Leaves in a block of cophenetic distances, and the most in a correlation. A block needs their square.
COPHENETIC_ROWS, MOST_COPHENETIC_ROWS = 256, 2048

# Clustering: stored bounds and products

#: Terms. A smaller min-plus product is made in one piece.
THREADED_MIN_PLUS = 2**21
#: Columns of a larger one that a thread makes at a time.
MIN_PLUS_COLUMNS = 256
#: Columns. From here on, complete linkage stores rough bounds sooner than it measures members again.
STORED_BOUND_COLUMNS = 160
#: Clusters. Rounds over stored bounds hand over at so many, since each entry of a matrix is measured alone.
FEW_FARTHEST_CLUSTERS = 64
#: Points for each cluster. With fewer, measuring all their pairs makes that matrix sooner.
FARTHEST_MATRIX_POINTS = 16
#: Members. Up to here, clusters are reduced rank by rank; a larger one repays a step of its own.
RANKED_MEMBERS = 16

# Clustering: the operations that kernels save at the least

#: For each merge, and for each entry of a matrix merged one pair at a time. That is halved, since the
#: layouts take twice as long to compile as other modules.
SAVED_PER_MERGE, SAVED_PER_LAYOUT_ENTRY = 2000, 6
#: For each pair of Euclidean rows: by a k-d tree, and where clusters are measured by their members.
SAVED_PER_TREE_PAIR, SAVED_PER_MEMBER_PAIR = 0.4, 3
#: For each column of each pair of rows, under a metric that is no matrix product.
SAVED_PER_METRIC_TERM = 0.3
#: Modules of kernels that measure rows, in time to compile them.
MEASURING_MODULES = 2

# Components and factors

#: Columns. With fewer, a full eigendecomposition is too quick to be worth putting off.
LANCZOS_COLUMNS = 1024
#: Columns for each wanted component. With fewer, the Krylov space would have to be most of the whole.
LANCZOS_COLUMNS_PER_COMPONENT = 16
#: Vectors in a block. Fewer need a smaller Krylov space, but their products wait for memory.
LANCZOS_BLOCK = 16
#: Share of the columns. A larger Krylov space costs about as much as a full eigendecomposition.
LANCZOS_LARGEST_SPACE = 0.5
#: Factor by which the Krylov space grows between two tests, each of which decomposes its projected matrix.
LANCZOS_GROWTH = 1.2
#: Columns in a tile of a wide table. BLAS is slow on thinner products.
WIDE_TILE_COLUMNS = 512
#: Rows of a wide table. Beyond, the n x n partial sums are large, so two are held in place of eight.
WIDE_PARTIAL_SUM_ROWS = 512
#: Cells that one job of parallel analysis draws, unless a single table has more.
PARALLEL_ANALYSIS_CELLS = 2**18
#: Cells. A smaller table is resampled on the host, since each fit would wait for a GPU many times.
HOST_BOOTSTRAP_CELLS = 2**17
#: Columns. Up to here, the host solves a factor model sooner than a GPU's launches and waits allow.
HOST_FACTOR_COLUMNS = 256

# Regression

#: Responses for each predictor, and spare ones. With more, their products with each other are left out.
WHOLE_GRAM_RESPONSES_PER_COLUMN, WHOLE_GRAM_SPARE_RESPONSES = 0.5, 64
#: Rows in one product of predictors and many responses: more are faster, fewer more exact in float32.
RESPONSE_PRODUCT_ROWS = 1280
#: Rows. Their sums of squares stay accurate in float32, and a tile of many responses stays in the cache.
RESPONSE_SUM_ROWS = 256
#: Entries of [x | y]. Up to here, a ridge fit's time goes on its number of steps, not on their arithmetic.
DIRECT_RIDGE_ENTRIES = 2**16
#: Entries of x. In a larger fold or table, PLS tries the cross-products before a QR summary.
PLS_PRODUCT_ENTRIES = 2**15
#: Rows. Up to here a batch is kept as it is, less its mean, since a factorisation would save nothing.
UNFACTORED_ROWS = 64
#: Responses for each predictor, and spare ones. With more, a Gram matrix would be mostly about responses.
GRAM_RESPONSES_PER_COLUMN, GRAM_SPARE_RESPONSES = 4, 64
#: Entries, and rows for each column. Beyond both, a second pass of matrix products beats Householder's QR.
SVQB_ENTRIES, SVQB_ROWS_PER_COLUMN = 2**17, 8
#: Rows for each column, and spare ones. Stacked QR summaries are factored again once they have more.
STACKED_ROWS_PER_COLUMN, STACKED_SPARE_ROWS = 4, 128
#: Columns. From here, Cholesky's method is worth trying on stacked summaries before Householder's.
STACKED_CHOLESKY_COLUMNS = 64
#: Rows for each column, up to so many rows. A shorter tile costs little more than the triangle above it.
QR_TILE_ROWS_PER_COLUMN, QR_TILE_ROWS = 8, 4096
#: Responses. With more, matrix products give exact residuals sooner than the kernel does.
RESIDUAL_KERNEL_RESPONSES = 4
#: Rows. A shorter tile of residuals costs more to start than to compute.
RESIDUAL_TILE_ROWS = 128
