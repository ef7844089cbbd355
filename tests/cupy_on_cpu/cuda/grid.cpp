// Runs the threads of a grid one at a time. CUDA promises no order, so the order here is from last to first:
// code that counts on NumPy's order, such as a store through repeated indices, then fails.
#include "grid.h"

#include <ucontext.h>

Extent gridDim, blockDim, blockIdx, threadIdx;
unsigned thread_rank;

namespace {

using Entry = void (*)(void **arguments);
using Position = void *[5];  // What __builtin_setjmp saves. swapcontext would make a system call each time.

// A thread that can wait at a barrier needs a stack of its own.
struct Fibre {
  enum State { READY, AT_BARRIER, FINISHED } state;
  bool started;
  Position position;
  char stack[32 * 1024];
};

Fibre fibres[MAX_THREADS];
Extent indices[MAX_THREADS];  // Each thread's threadIdx.
Position scheduler;
Entry entry;
void **arguments;

unsigned volume(Extent e) { return e.x * e.y * e.z; }
Extent unravel(unsigned rank, Extent e) { return {rank % e.x, rank / e.x % e.y, rank / e.x / e.y}; }

[[gnu::noipa]] void jump(Position to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void yield(Fibre::State state) {
  fibres[thread_rank].state = state;
  if (!__builtin_setjmp(fibres[thread_rank].position)) jump(scheduler);
}

void serve() {
  for (;;) {
    entry(arguments);
    yield(Fibre::FINISHED);
  }
}

[[gnu::noipa]] void start(Fibre &fibre) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibre.stack;
  context.uc_stack.ss_size = sizeof fibre.stack;
  makecontext(&context, serve, 0);
  fibre.started = true;
  setcontext(&context);
}

[[gnu::noipa]] void resume(unsigned rank) {
  Fibre &fibre = fibres[rank];
  thread_rank = rank;
  threadIdx = indices[rank];
  if (__builtin_setjmp(scheduler)) return;
  fibre.started ? jump(fibre.position) : start(fibre);
}

// Takes the lanes in turn, from one __syncwarp to the next, until each is at the block's barrier or finished.
void run_warp(unsigned first, unsigned stop) {
  for (bool ready = true; ready;) {
    ready = false;
    for (unsigned rank = first; rank < stop; rank++) {
      if (fibres[rank].state == Fibre::READY) resume(rank);
      ready |= fibres[rank].state == Fibre::READY;
    }
  }
}

// Lets the threads at the barrier go on, and tells whether there were any.
bool open_barrier(unsigned threads) {
  bool any = false;
  for (unsigned rank = 0; rank < threads; rank++) {
    if (fibres[rank].state != Fibre::AT_BARRIER) continue;
    fibres[rank].state = Fibre::READY;
    any = true;
  }
  return any;
}

void run_block_with_barriers(unsigned threads) {
  for (unsigned rank = 0; rank < threads; rank++) fibres[rank].state = Fibre::READY;
  do {
    for (unsigned first = 0; first < threads; first += WARP)
      run_warp(first, first + WARP < threads ? first + WARP : threads);
  } while (open_barrier(threads));
}

void run_block(unsigned threads) {
  for (unsigned rank = threads; rank--;) {
    threadIdx = indices[rank];
    entry(arguments);
  }
}

}  // namespace

void __syncthreads() { yield(Fibre::AT_BARRIER); }
void __syncwarp(unsigned) { yield(Fibre::READY); }

extern "C" void run_grid(Entry kernel, void **values, bool has_barriers, unsigned gx, unsigned gy, unsigned gz,
                         unsigned bx, unsigned by, unsigned bz) {
  entry = kernel;
  arguments = values;
  gridDim = {gx, gy, gz};
  blockDim = {bx, by, bz};
  unsigned threads = volume(blockDim);
  for (unsigned rank = 0; rank < threads; rank++) indices[rank] = unravel(rank, blockDim);
  for (unsigned block = volume(gridDim); block--;) {
    blockIdx = unravel(block, gridDim);
    has_barriers ? run_block_with_barriers(threads) : run_block(threads);
  }
}
