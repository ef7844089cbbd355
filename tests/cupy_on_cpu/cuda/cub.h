// The two collectives of CUB that CuPy's reductions use. The real ones are written in PTX.
namespace cub {

enum LoadOrder { BLOCK_LOAD_DIRECT };

template <class T, int THREADS, int ITEMS, LoadOrder> struct BlockLoad {
  struct TempStorage {};

  explicit BlockLoad(TempStorage &) {}

  template <class Source> void Load(const Source *tile, T (&items)[ITEMS], int count, T padding) {
    for (int i = 0, at = thread_rank * ITEMS; i < ITEMS; i++, at++) items[i] = at < count ? T(tile[at]) : padding;
  }
};

template <class T, int THREADS> struct BlockReduce {
  struct TempStorage {
    alignas(T) char bytes[THREADS][sizeof(T)];
  };

  T *partial;

  explicit BlockReduce(TempStorage &storage) : partial(reinterpret_cast<T *>(storage.bytes)) {}

  // Combines in pairs, so that a sum is rounded about as it is on a card. Only thread 0 gets the result.
  template <int ITEMS, class Operation> T Reduce(T (&items)[ITEMS], Operation combine) {
    partial[thread_rank] = pairwise(items, ITEMS, combine);
    __syncthreads();
    return thread_rank ? partial[thread_rank] : pairwise(partial, THREADS, combine);
  }

  template <class Operation> static T pairwise(const T *items, int count, Operation combine) {
    if (count == 1) return *items;
    int half = count / 2;
    return combine(pairwise(items, half, combine), pairwise(items + half, count - half, combine));
  }
};

}  // namespace cub
