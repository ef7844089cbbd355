"""The sizes at which moments change their way of working."""

import math

#: Entries. A table up to this size is summed in one product, and in the widest float, which costs it nothing.
SMALL_TABLE = 2**12
#: Columns. Beyond this BLAS keeps the cores busy by itself, and a Gram matrix for each thread costs too much.
THREADED_GRAM_COLUMNS = 1536
#: Rows for each column. In a shorter table, BLAS's threads are still awake from the p x p algebra.
SHORT_GRAM_RATIO = 64
#: Rows. BLAS spreads a product with no more than this badly over its threads...
LONG_PRODUCT_ROWS = 512
#: ...and from so many entries on, splitting the inner axis among ours is worth it.
LONG_PRODUCT_ENTRIES = 2**18
#: (Most columns, rows). The rows in one product in the input's precision: more are faster, fewer more exact.
GRAM_RUNS = ((32, 256), (64, 512), (256, 1024), (math.inf, 2048))
#: Least and most entries in one call of the Gram kernel: enough to repay the call, few enough to interrupt...
GRAM_KERNEL_ENTRIES = (2**16, 2**21)
#: ...and to stay in the cache, if they must first be converted.
GRAM_KERNEL_CONVERTED_ENTRIES = (2**16, 2**17)
