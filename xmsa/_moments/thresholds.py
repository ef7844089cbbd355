"""The sizes at which moments change their way of working."""

#: Columns. The Gram kernel beats BLAS on narrow tables only: it draws at 128 columns, and loses at 384.
GRAM_KERNEL_COLUMNS = 96
