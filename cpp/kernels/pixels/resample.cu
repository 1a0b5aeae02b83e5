// Resamples blocks of pixels with antialiasing. One thread makes one pixel of the result.

#include "common/placing.cuh"
#include "pixels/filter_taps.cuh"

constexpr int kChannelsAtOnce = 4;

template <class Averaging>
__device__ void resample_pixel(const ResampleBlock& block, const ResampleLayout& layout, int x,
                               int y) {
  using Sample = typename Averaging::Sample;
  using Sum = typename Averaging::Sum;
  u8* const pixel =
      block.target + y * layout.target_row_bytes + i64(x) * layout.channels * sizeof(Sample);
  const FilterTaps across(block.across, x), down(block.down, y);
  if (across.empty() || down.empty()) {
    for (int i = 0; i < layout.channels * layout.sample_bytes; ++i) pixel[i] = u8(layout.fill);
    return;
  }
  const double inverse_weight = 1 / (double(across.total()) * down.total());

  for (int first = 0; first < layout.channels; first += kChannelsAtOnce) {
    const int count = layout.channels - first;
    Sum sums[kChannelsAtOnce] = {};
    for (int row = down.first; row < down.end; ++row) {
      const Sample* samples =
          reinterpret_cast<const Sample*>(block.source + row * layout.source_row_bytes) + first;
      const int row_weight = down.weight(row);
      for (int column = across.first; column < across.end; ++column) {
        const int weight = row_weight * across.weight(column);
#pragma unroll
        for (int i = 0; i < kChannelsAtOnce; ++i) {
          if (i < count) sums[i] += Sum(weight) * samples[column * layout.channels + i];
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kChannelsAtOnce; ++i) {
      if (i < count)
        reinterpret_cast<Sample*>(pixel)[first + i] = Averaging::mean(sums[i], inverse_weight);
    }
  }
}

// Not a generic lambda, which NVRTC would take for host code.
struct ResampleWholeBlock {
  const ResampleBlock& block;
  const ResampleLayout& layout;

  template <class Averaging>
  __device__ void operator()(Averaging) const {
    for_each_pixel(block.across.count, block.down.count,
                   [&](int x, int y) { resample_pixel<Averaging>(block, layout, x, y); });
  }
};

extern "C" __global__ void __launch_bounds__(kPlaceBlockWidth* kPlaceBlockHeight)
    resample(const ResampleBlock* blocks, ResampleLayout layout) {
  with_averaging(layout, ResampleWholeBlock{blocks[blockIdx.x], layout});
}
