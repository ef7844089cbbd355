"""The sizes at which work on a finished tree changes its way."""

#: Terms. A smaller min-plus product is made in one piece.
THREADED_MIN_PLUS = 2**21
#: Columns of a larger one that a thread makes at a time.
MIN_PLUS_COLUMNS = 256
