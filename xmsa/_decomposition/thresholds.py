"""The sizes at which components and factors change their way of working, each with its unit and reason."""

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
