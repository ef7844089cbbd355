"""The sizes at which a k-d tree changes its way of working."""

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
