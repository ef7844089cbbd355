"""The sizes at which the search for neighbours changes its way of working."""

#: Columns. Up to here neighbours are so close that a product, which cancels, cannot tell them apart.
SCREEN_FEW_COLUMNS = 8
#: Rows. The Numba screen holds group numbers in float32, which is exact below this.
NUMBA_SCREEN_ROWS = 2**24
#: Rows. The Triton screen has no bits for more.
TRITON_SCREEN_ROWS = 2**28
#: Terms in one call of the Numba screen: enough to repay its start, and few enough to interrupt.
LEAST_SCREEN_TERMS, MOST_SCREEN_TERMS = 2**18, 2**24
#: Share of the rows. If float32 cannot tell so many from their neighbours, the CPU screens in float64.
UNRESOLVED_SHARE = 0.01
