"""The sizes at which maps of rows change their way of working."""

#: Entries. Up to here, one step over the whole table beats any tiles.
UNTILED_ENTRIES = 2**15
#: Rows. BLAS packs the weights anew for each tile, so many weights call for tiles up to this tall.
AFFINE_TILE_ROWS = 1024
#: Entries. From here on, a CPU tensor in a module's forward pass repays the overhead of tiles.
TILED_MODULE_ENTRIES = 2**18
