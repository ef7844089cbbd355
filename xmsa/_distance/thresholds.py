"""The sizes at which distances change their way of working. A term is one column of one pair of rows."""

#: Columns and terms. Beyond both, portable squared distances are faster as matrix products.
PRODUCT_COLUMNS, PRODUCT_TERMS = 4, 2**15
#: Terms. Up to here, autograd's record of a table is as fast as the formula of its gradient.
RECORDED_TERMS = 2**16
#: Terms. No step on a CPU has more, since Ctrl-C must wait for it: a matrix product, a tile of a gradient,
LONGEST_PRODUCT, LONGEST_GRADIENT = 2**31, 2**29
#: a kernel call on all pairs, one on listed pairs, and one on the members of clusters.
LONGEST_PAIRWISE, LONGEST_PAIRED, LONGEST_LINKED = 2**24, 2**20, 2**25
#: Bytes of target rows that stay in a core's cache while other rows are measured against them.
CACHED_TARGET_BYTES = 2**18
#: Rows. A smaller block does not pay for reading the targets, or for the calls that it takes.
LEAST_BLOCK_ROWS = 64
#: Rows. So few are searched for close pairs one by one, without a grid.
GRID_ROWS = 128
