// Clips a resampled image to the range of its source, with no round trip to the host.

#include "lattice.cuh"
#include "order_keys.cuh"

constexpr int kThreads = 256;

// All zero at the start. A range is the greatest order key of the values and of their negatives.
struct ClipState {
  u64 needless;
  u64 ranges[2][2];  // of the source and of the result

  __device__ double low(int which) const { return -Order<double>::value(ranges[which][0]); }
  __device__ double high(int which) const { return Order<double>::value(ranges[which][1]); }
};

template <class Real, class T>
__device__ void widen(u64* range, const T* values, i64 count, bool to_unit) {
  __shared__ u64 of_block[2];
  if (threadIdx.x < 2) of_block[threadIdx.x] = 0;
  __syncthreads();
  Real low = highest<Real>(), high = lowest<Real>();
#pragma unroll 8
  for (const i64 index : Share{count}) {
    const Real value = to_unit ? as_unit<Real>(values[index]) : convert<Real>(values[index]);
    low = min(low, value);  // these skip NaN
    high = max(high, value);
  }
  const u64 keys[2] = {Order<double>::key(-low), Order<double>::key(high)};
  for (int end = 0; end < 2; ++end) {
    if (keys[end] > load_fresh(of_block + end)) atomicMax(of_block + end, keys[end]);
  }
  __syncthreads();
  if (threadIdx.x < 2) atomicMax(range + threadIdx.x, of_block[threadIdx.x]);
  __syncthreads();
}

template <class T, class Out>
__global__ void __launch_bounds__(kThreads)
    find_ranges(const T* source, i64 source_count, bool to_unit, const Out* result, i64 count,
                ClipState* state) {
  using Real = Choose<kSame<Out, float>, float, double>;
  if (state->needless) return;
  widen<Real>(state->ranges[0], source, source_count, to_unit);
  widen<Real>(state->ranges[1], result, count, false);
}

// The range is widened to `cval` if the result spans it; NaN stands for no constant border.
template <class Out>
__global__ void __launch_bounds__(kThreads)
    clip(Out* result, i64 count, double cval, const ClipState* state) {
  if (state->needless) return;
  double low = state->low(0), high = state->high(0);
  if (cval >= state->low(1) && cval <= state->high(1)) low = min(low, cval), high = max(high, cval);
  if (state->low(1) >= low && state->high(1) <= high) return;
  const Out least = convert<Out>(low), most = convert<Out>(high);
  for (const i64 index : Share{count}) result[index] = clamp(result[index], least, most);
}
