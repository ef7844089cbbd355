"""The sizes at which a search for neighbours changes its way of working."""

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
