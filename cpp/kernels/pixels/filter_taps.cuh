// What the host hands to the resampling kernel, and the weights that both resample with.
// They are integers, so that the CPU and the GPU give the same pixels.
#pragma once

constexpr int kSubpixelBits = 24;
constexpr i64 kWholePixel = i64(1) << kSubpixelBits;

// A triangle filter along one axis. Lengths are in source pixels, times kWholePixel.
struct ResampleAxis {
  i64 start, step;   // where the first pixel of the result begins, and how wide each is
  i32 low, high;     // the source pixels that lie inside the image
  i32 count;         // of the result's pixels
  i32 weight_shift;  // brings the largest weight down to about 12 bits
};

// The source pixels under one pixel of the result. There are none outside the image.
struct FilterTaps {
  i64 centre, reach;
  i32 first, end, shift;

  __device__ FilterTaps(const ResampleAxis& axis, int pixel)
      : centre(axis.start + pixel * axis.step + axis.step / 2),
        reach(axis.step > kWholePixel ? axis.step : kWholePixel),
        first(i32((centre - reach + kWholePixel / 2) >> kSubpixelBits)),
        end(i32((centre + reach + kWholePixel / 2 - 1) >> kSubpixelBits)),
        shift(axis.weight_shift) {
    if (first < axis.low) first = axis.low;
    if (end > axis.high) end = axis.high;
    if (centre < axis.low * kWholePixel || centre >= axis.high * kWholePixel) end = first;
  }

  __device__ bool empty() const { return end <= first; }

  __device__ i32 weight(int source) const {
    const i64 distance = source * kWholePixel + kWholePixel / 2 - centre;
    return i32((reach - (distance < 0 ? -distance : distance)) >> shift);
  }

  __device__ i32 total() const {
    i32 sum = 0;
    for (int source = first; source < end; ++source) sum += weight(source);
    return sum;
  }
};

struct ResampleBlock {
  const u8* source;
  u8* target;
  ResampleAxis across, down;
};

struct ResampleLayout {
  i64 source_row_bytes, target_row_bytes;
  i32 channels, sample_bytes, is_signed, is_real;
  u32 fill;
};

// How samples are summed. Small integers sum exactly, in whatever order they are taken.
template <class SampleType, class SumType>
struct Averaging {
  using Sample = SampleType;
  using Sum = SumType;

  static __device__ Sample mean(Sum sum, double inverse_weight) {
    constexpr bool is_real = Sample(0.5) != 0;
    const double exact = double(sum) * inverse_weight;
    return Sample(is_real ? exact : rint(exact));
  }
};

template <class Action>
__device__ void with_averaging(const ResampleLayout& layout, Action action) {
  if (layout.is_real && layout.sample_bytes == 4) return action(Averaging<float, double>());
  if (layout.is_real) return action(Averaging<double, double>());
  if (layout.sample_bytes == 1)
    return layout.is_signed ? action(Averaging<i8, i64>()) : action(Averaging<u8, i64>());
  if (layout.sample_bytes == 2)
    return layout.is_signed ? action(Averaging<i16, i64>()) : action(Averaging<u16, i64>());
  return layout.is_signed ? action(Averaging<i32, double>()) : action(Averaging<u32, double>());
}
