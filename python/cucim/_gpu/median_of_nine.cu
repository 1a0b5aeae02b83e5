// The median of a box of 3 by 3 pixels, which is the default footprint. Each row's triples are
// sorted once, and serve three rows of the result.

#include "lattice.cuh"
#include "order_keys.cuh"

constexpr int kThreads = 256, kRowsPerThread = 8;

template <class Key>
struct Triple {
  Key low, middle, high;
};

template <class Key>
__device__ __forceinline__ Triple<Key> in_order(Key a, Key b, Key c) {
  const Key low = min(a, b), high = max(a, b);
  return {min(low, c), max(low, min(high, c)), max(high, c)};
}

// A thread goes down `Run` aligned columns of one plane.
template <class T, int Run>
__global__ void __launch_bounds__(kThreads)
    median_of_nine(const T* __restrict__ image, T* __restrict__ out, i64 planes, int height,
                   int width, Border border, T cval) {
  using Key = Choose<sizeof(T) == 8, u64, u32>;
  i64 plane = global_thread();
  const int x = split_off(plane, width / Run) * Run;
  const int top = split_off(plane, (height + kRowsPerThread - 1) / kRowsPerThread) * kRowsPerThread;
  if (plane >= planes) return;
  const int left = border_index(x - 1, width, border), right = border_index(x + Run, width, border);
  const int above = border_index(top - 1, height, border);
  const int below = border_index(height, height, border);

  Triple<Key> rows[kRowsPerThread + 2][Run];
#pragma unroll
  for (int line = 0; line < kRowsPerThread + 2; ++line) {
    const int y = line == 0 ? above : top + line - 1 < height ? top + line - 1 : below;
    const T* samples = image + (plane * height + max(y, 0)) * width;
    const Wide<T, Run> own = load_wide<Run>(samples + x);
    Key keys[Run + 2];
#pragma unroll
    for (int i = 0; i < Run + 2; ++i) {
      const int beside = i ? right : left;
      const bool is_own = i > 0 && i <= Run;
      const T sample = is_own ? own[i - 1] : samples[max(beside, 0)];
      keys[i] = Order<T>::key(y < 0 || (!is_own && beside < 0) ? cval : sample);
    }
#pragma unroll
    for (int i = 0; i < Run; ++i) rows[line][i] = in_order(keys[i], keys[i + 1], keys[i + 2]);
  }

#pragma unroll
  for (int row = 0; row < kRowsPerThread; ++row) {
    Wide<T, Run> results;
#pragma unroll
    for (int i = 0; i < Run; ++i) {
      const Triple<Key> a = rows[row][i], b = rows[row + 1][i], c = rows[row + 2][i];
      const Key low = in_order(a.low, b.low, c.low).high;
      const Key middle = in_order(a.middle, b.middle, c.middle).middle;
      const Key high = in_order(a.high, b.high, c.high).low;
      results[i] = Order<T>::value(in_order(low, middle, high).middle);
    }
    if (top + row < height)
      store_wide<Run>(out + (plane * height + top + row) * width + x, results);
  }
}
