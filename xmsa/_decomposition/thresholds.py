"""The sizes at which principal components are found in another way."""

#: Columns. With fewer, a full eigendecomposition is too quick to be worth putting off.
LANCZOS_COLUMNS = 1024
#: Columns for each wanted component. With fewer, the Krylov space would have to be most of the whole.
LANCZOS_COLUMNS_PER_COMPONENT = 16
#: Vectors in a block. Fewer need a smaller Krylov space, but their products wait for memory.
LANCZOS_BLOCK = 16
#: Share of the columns. A larger Krylov space costs about as much as a full eigendecomposition.
LANCZOS_LARGEST_SPACE = 0.5
#: Factor by which the Krylov space grows between two tests, each of which decomposes its projected matrix.
LANCZOS_GROWTH = 1.2
