// Running sums along the middle axis of three, in an order that depends on the shape alone.

#include "lattice.cuh"

constexpr int kThreads = 256;

// A block takes neighbouring lines. It goes along them in `groups` of threads, a power of two, and
// each thread sums `Run` samples at a time. `image` may be `out`.
template <class T, class Sum, int Run>
__global__ void __launch_bounds__(kThreads)
    sum_along(const T* image, Sum* out, const Coordinates<3> shape, int groups) {
  using Value = Computed<Sum>;
  __shared__ Value totals[2][kThreads];
  const int thread = threadIdx.x, lines = kThreads / groups, group = thread / lines;
  const i64 size = shape[1], step = shape[2];
  i64 outer = i64(block_index()) * lines + thread % lines;
  const i64 inner = split_off(outer, step), start = outer * size * step + inner;
  Value carried = 0;
  for (i64 first = group * Run; first - group * Run < size; first += groups * Run) {
    const i64 room = outer < shape[0] ? size - first : 0, at = start + first * step;
    Value sums[Run];
#pragma unroll
    for (int i = 0; i < Run; ++i) sums[i] = i < room ? convert<Value>(image[at + i * step]) : 0;
#pragma unroll
    for (int i = 1; i < Run; ++i) sums[i] += sums[i - 1];

    int turn = 0;
    __syncthreads();
    totals[0][thread] = sums[Run - 1];
    __syncthreads();
    for (int distance = lines; distance < kThreads; distance *= 2, turn ^= 1) {
      const Value* known = totals[turn] + thread;
      totals[turn ^ 1][thread] = thread < distance ? *known : Value(known[-distance] + *known);
      __syncthreads();
    }
    const Value before = group ? Value(carried + totals[turn][thread - lines]) : carried;
    carried += totals[turn][kThreads - lines + thread % lines];

    Bundle<Sum, Run> results;
#pragma unroll
    for (int i = 0; i < Run; ++i) results[i] = Sum(Value(before + sums[i]));
    if (step == 1) {
      store_bundle(out + at, results, room);
      continue;
    }
#pragma unroll
    for (int i = 0; i < Run; ++i) {
      if (i < room) out[at + i * step] = results[i];
    }
  }
}
