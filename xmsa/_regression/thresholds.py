"""The sizes at which regression changes its way of working. None changes a result beyond rounding."""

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
