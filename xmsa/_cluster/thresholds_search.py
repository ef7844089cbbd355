"""The sizes at which linkage of long rows changes its way of working."""

#: Columns. From here on, complete linkage stores float32 bounds sooner than it measures members again.
STORED_BOUND_COLUMNS = 48
#: Clusters. Rounds over stored bounds hand over at so many, since each entry of a matrix is measured alone.
FEW_FARTHEST_CLUSTERS = 64
#: Points for each cluster. With fewer, measuring all their pairs makes that matrix sooner.
FARTHEST_MATRIX_POINTS = 16
#: Members. Up to here, clusters are reduced rank by rank; a larger one repays a step of its own.
RANKED_MEMBERS = 16
