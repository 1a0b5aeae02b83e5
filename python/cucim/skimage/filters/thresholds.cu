// What the choice of a global threshold does on the GPU.

#include "pointwise.cuh"

// A split of a histogram after one of its values. The classes' sizes are floats, as in
// scikit-image.
struct Split {
  double value;
  float below, above;
  double mean_below, mean_above;
};

// IEEE SMC 9(1), 1979.
struct Otsu {
  static constexpr bool kCountsDownwards = true;
  static __device__ double score(Split split) {
    const double gap = split.mean_below - split.mean_above;
    return split.below * split.above * (gap * gap);
  }
};

struct Isodata {
  static constexpr bool kCountsDownwards = false;
  static __device__ double score(Split split) {
    const double lead = (split.mean_below + split.mean_above) / 2 - split.value;
    return lead >= 0 && lead < 1 ? 1 : -infinity();
  }
};

// The best split, from the counts of all values of a small integer type, and then whether there is
// one. A thread weighs a run of values. `sizes` has room for two floats for each value.
template <class T, class Criterion>
__global__ void __launch_bounds__(kPointwiseThreads)
    choose_split(const i64* __restrict__ counts, float* sizes, i64* answer) {
  constexpr int kValues = 1 << 8 * sizeof(T), kRun = kValues / kPointwiseThreads;
  const int first = threadIdx.x * kRun;
  i64 size = 0;
  double moment = 0;
#pragma unroll 8
  for (int i = first; i < first + kRun; ++i) {
    size += counts[i], moment += double(float(counts[i])) * (i + lowest<T>());
  }
  const PrefixSum<i64> pixels = block_prefix_sum<kPointwiseThreads>(size);
  const PrefixSum<double> moments = block_prefix_sum<kPointwiseThreads>(moment);

  // Past this many pixels a float rounds, and then sums must be formed in scikit-image's order.
  const bool rounds = pixels.total > 1 << 24;
  if (rounds && threadIdx.x % 128 == 0) {
    const int flip = threadIdx.x ? kValues - 1 : 0;
    float* running = sizes + (threadIdx.x ? kValues : 0);
    float sum = 0;
#pragma unroll 16
    for (int i = 0; i < kValues; ++i) running[i ^ flip] = sum += float(counts[i ^ flip]);
  }
  __syncthreads();

  Accumulator<FirstBest, Best, 1> share;
  size = pixels.before, moment = moments.before;
#pragma unroll 4
  for (int i = first; i < first + kRun; ++i) {
    const int value = i + lowest<T>();
    size += counts[i], moment += double(float(counts[i])) * value;
    if (size == 0 || size == pixels.total) continue;
    const float below = rounds ? sizes[i] : float(size);
    float above = float(pixels.total - size);
    if (rounds) {
      above = Criterion::kCountsDownwards ? sizes[kValues + i + 1] : sizes[kValues - 1] - below;
    }
    const Split split = {double(value), below, above, moment / below,
                         (moments.total - moment) / above};
    share.add(Best{Criterion::score(split), value});
  }
  __shared__ Best best;
  share.store_block_result(&best);
  if (threadIdx.x == 0) answer[0] = best.place, answer[1] = best.score >= 0;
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

// Takes two neighbours among sorted values, and gives the gap between them if there is one.
template <class Stored>
struct Gap {
  double origin;
  __device__ double operator()(Computed<Stored> high, Computed<Stored> low) const {
    const auto rounded = [](Computed<Stored> value) { return Computed<Stored>(Stored(value)); };
    const Computed<Stored> from = origin, gap = rounded(rounded(high - from) - rounded(low - from));
    return gap > 0 ? gap : infinity();
  }
};
