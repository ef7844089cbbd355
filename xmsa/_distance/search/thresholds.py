"""The sizes at which searches on the host change their way of working."""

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
