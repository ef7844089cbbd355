// What a running kernel sees of its grid.
#pragma once

struct Extent {
  unsigned x, y, z;
};

constexpr unsigned MAX_THREADS = 1024, WARP = 32, MAX_SHARED_BYTES = 48 * 1024;

extern "C" {
extern Extent gridDim, blockDim, blockIdx, threadIdx;
extern unsigned thread_rank;  // threadIdx as one number.
void __syncthreads();
void __syncwarp(unsigned mask = ~0u);
}
