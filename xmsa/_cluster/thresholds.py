"""The sizes at which clustering changes its way of working. None of them changes a tree."""

# Handing over from one driver to the next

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
#: Operations for each entry of a matrix: to store and read it, and to merge its clusters on the host.
STORED_ENTRY_OPERATIONS, HOST_ENTRY_OPERATIONS = 100, 10

# Rounds and shortlists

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

# One pair at a time

#: Rows of a window. It grows while it is used up, and shrinks if it is not.
WINDOW_ROWS = 32, 1024
#: Rows. A window has failed if it holds more than these for each merge.
WINDOW_ROWS_PER_MERGE = 8
#: Numbers that compiled code reads before it returns, as it cannot be interrupted: merging, and searching.
MERGE_CALL_NUMBERS, SEARCH_CALL_NUMBERS = 2**30, 2**23
#: Merges in Python between two steps of the progress bar.
PYTHON_CALL_MERGES = 1024
#: Operations that numbering one merge in Python costs.
NUMBERING_OPERATIONS = 1000

# Measures of quality

#: Clusters. Up to here, a product with their indicators is the fastest way to sum by cluster.
INDICATOR_CLUSTERS = 48
#: Leaves in a block of cophenetic distances, and the most in a correlation. A block needs their square.
COPHENETIC_ROWS, MOST_COPHENETIC_ROWS = 256, 2048
