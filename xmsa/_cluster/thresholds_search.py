"""The sizes at which linkage of long rows changes its way of working."""

#: Columns. From here on, complete linkage stores rough bounds sooner than it measures members again.
STORED_BOUND_COLUMNS = 160
#: Clusters. Rounds over stored bounds hand over at so many, since each entry of a matrix is measured alone.
FEW_FARTHEST_CLUSTERS = 64
#: Points for each cluster. With fewer, measuring all their pairs makes that matrix sooner.
FARTHEST_MATRIX_POINTS = 16
#: Members. Up to here, clusters are reduced rank by rank; a larger one repays a step of its own.
RANKED_MEMBERS = 16

# What kernels save a linkage at the least, in operations

#: For each merge, and for each entry of a matrix merged one pair at a time. That is halved, since the
#: layouts take twice as long to compile as other modules.
SAVED_PER_MERGE, SAVED_PER_LAYOUT_ENTRY = 2000, 6
#: For each pair of Euclidean rows: by a k-d tree, and where clusters are measured by their members.
SAVED_PER_TREE_PAIR, SAVED_PER_MEMBER_PAIR = 0.4, 3
#: For each column of each pair of rows, under a metric that is no matrix product.
SAVED_PER_METRIC_TERM = 0.3
#: Modules of kernels that measure rows, in time to compile them.
MEASURING_MODULES = 2
