"""The sizes at which the regressions change their way of working. None changes a fit beyond rounding."""

#: Responses for each predictor, and spare ones. With more, their products with each other are left out.
WHOLE_GRAM_RESPONSES_PER_COLUMN, WHOLE_GRAM_SPARE_RESPONSES = 0.5, 64
#: Rows in one product of predictors and many responses: more are faster, fewer more exact in float32.
RESPONSE_PRODUCT_ROWS = 1280
#: Rows. Their sums of squares stay accurate in float32, and a tile of many responses stays in the cache.
RESPONSE_SUM_ROWS = 256
#: Entries of [x | y]. Up to here, a ridge fit's time goes on its number of steps, not on their arithmetic.
DIRECT_RIDGE_ENTRIES = 2**16
#: Entries of x. In a larger fold or table, PLS tries the cross-products before a QR summary.
PLS_PRODUCT_ENTRIES = 2**15
