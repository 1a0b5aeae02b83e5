// What the choice of a global threshold does on the GPU.

#include "pointwise.cuh"

constexpr int kByteValues = 256;

// Otsu's threshold (IEEE SMC 9(1), 1979) from the counts of all values of a byte, and then whether
// there is one: an image of one value has none. A thread weighs the split after its own value. The
// classes' sizes are added up in single precision and from the outside in, as scikit-image's are.
template <class Byte>
__global__ void __launch_bounds__(kByteValues) split_bytes(const i64* counts, i64* answer) {
  __shared__ float sizes[kByteValues];
  __shared__ u64 widest;
  __shared__ int chosen;
  const int own = threadIdx.x, value = own + lowest<Byte>();
  const float size = sizes[own] = float(counts[own]);
  if (own == 0) widest = 0, chosen = kByteValues;
  const double moment = double(size) * value;
  const PrefixSum<double> moments = block_prefix_sum<kByteValues>(moment);
  float below = 0, above = 0;
#pragma unroll 16
  for (int low = 0, high = kByteValues - 1; low < kByteValues; ++low, --high) {
    below += low <= own ? sizes[low] : 0;
    above += high > own ? sizes[high] : 0;
  }
  const bool splits = below > 0 && above > 0;
  const double gap =
      (moments.before + moment) / below - (moments.total - moments.before - moment) / above;
  const u64 variance = __double_as_longlong(below * above * (gap * gap));  // sorts as its bits do
  if (splits) atomicMax(&widest, variance);
  __syncthreads();
  if (splits && variance == widest) atomicMin(&chosen, own);
  __syncthreads();
  if (own == 0) answer[0] = chosen + lowest<Byte>(), answer[1] = chosen < kByteValues;
}

// The number and the sum of the finite values up to a threshold, and of those above it. Values
// are measured from `origin`.
template <class F>
struct SplitAt {
  F origin, threshold;
  template <class T>
  __device__ Pixel<double, 4> operator()(T sample) const {
    const F value = F(sample) - origin;
    if (!isfinite(value)) return {};
    if (value > threshold) return {{0, 0, 1, double(value)}};
    return {{1, double(value), 0, 0}};
  }
};
