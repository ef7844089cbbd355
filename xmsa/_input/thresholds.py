"""The sizes at which reading changes its way of working."""

#: Least and most entries that small batches are joined into: enough to repay a summary, with little memory.
GATHERED_ENTRIES = (2**18, 2**22)
#: Rows for each column, within those limits. With fewer, merging p x p matrices costs more than the products.
GATHERED_ROWS_PER_COLUMN = 16
