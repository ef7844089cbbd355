"""Every size at which xmsa changes its way of working, with its unit and its reason.

None of these changes a result beyond rounding. The CPU's were measured on 2 cores; the GPU's are estimates.
"""

# Kernels. An operation is one element-wise step of NumPy on one number.

#: Operations. Loading Numba and a cached kernel costs about as much.
COMPILE_OPERATIONS = 5e7
#: Operations. Small jobs load a cached kernel once they have done this much together...
LOAD_OPERATIONS = 4 * COMPILE_OPERATIONS
#: ...or this much if Numba, which is most of the wait, is loaded already.
LOAD_MORE_OPERATIONS = COMPILE_OPERATIONS / 10

# Tiles and threads

#: Entries. About what the caches of one core hold.
CPU_TILE = 2**19
#: Entries. torch spreads each operation over all cores, and pays more to start one.
TENSOR_TILE = 2**20
#: Entries. A smaller tile leaves a GPU idle, and a larger one gains nothing.
LEAST_GPU_TILE, MOST_GPU_TILE = 2**19, 2**28
#: Bytes of a GPU's free memory for each entry of a tile, of which a step holds several in float64.
GPU_BYTES_PER_ENTRY = 256
#: Entries. A smaller table is not worth waking a thread for.
THREADED_ENTRIES = 2**19
#: Columns. Within this range BLAS wakes its threads for a p x p problem, but gains nothing from them.
BLAS_WAKES, BLAS_GAINS = 24, 320

# Memory and progress

#: Bytes. Up to here, an allocation needs no look at the free memory, which takes longer than a small call.
ALWAYS_FITS = 2**26
#: Seconds before a progress bar appears.
PROGRESS_DELAY = 2.0

# Input

#: Cells. A larger frame is converted in pieces, where a method can take batches, to spare a whole copy.
LARGE_FRAME = 2**23
#: The pieces of such a frame, each of which must still be twice as tall as wide.
FRAME_PIECES = 16
#: Bytes. A memory map is read in batches of this size, so that a second look at one finds it in memory.
MAPPED_BYTES = 2**29
#: Summaries that one Dask task adds up. More would make a shallower tree that holds more memory.
DASK_FAN_IN = 8
