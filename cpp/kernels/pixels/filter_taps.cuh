// What the host hands to the resampling kernel, and the weights that both resample with.
// They are integers, so that the CPU and the GPU give the same pixels.
#pragma once

constexpr int kSubpixelBits = 24;
constexpr i64 kWholePixel = i64(1) << kSubpixelBits;

enum class Filter : i32 { triangle, area, nearest, lanczos };

constexpr int kWeightBits = 12;

// A filter along one axis. Lengths are in source pixels, times kWholePixel.
struct ResampleAxis {
  i64 start, step;    // where the first pixel of the result begins, and how wide each is
  i64 reach;          // how far from its centre a pixel takes weight from
  i64 inverse_reach;  // 2^60 / reach
  i32 low, high;      // the source pixels that lie inside the image
  i32 count;          // of the result's pixels
  i32 weight_shift;   // brings the reach down to kWeightBits
  Filter filter;
};

// sinc(3t) sinc(t) for t from 0 to 1, both times kWholePixel: its zeros, times a fitted polynomial.
// The error is about one part in 2^kWeightBits.
__device__ inline i64 lanczos_window(i64 t) {
  constexpr i64 kOne = kWholePixel;
  const i64 square = t * t >> kSubpixelBits;
  i64 value = -58871329 + (19542593 * square >> kSubpixelBits);
  value = 76719708 + (value * square >> kSubpixelBits);
  value = -53468760 + (value * square >> kSubpixelBits);
  value = kOne + (value * square >> kSubpixelBits);
  value = value * (kOne - 9 * square) >> kSubpixelBits;
  value = value * (kOne - 9 * square / 4) >> kSubpixelBits;
  value = value * (kOne - square) >> kSubpixelBits;
  return value * (kOne - square) >> kSubpixelBits;
}

// The source pixels under one pixel of the result. There are none outside the image.
struct FilterTaps {
  const ResampleAxis& axis;
  i64 centre;
  i32 first, end;

  __device__ FilterTaps(const ResampleAxis& along, int pixel)
      : axis(along),
        centre(axis.start + pixel * axis.step + axis.step / 2),
        first(i32((centre - axis.reach + kWholePixel / 2) >> kSubpixelBits)),
        end(i32((centre + axis.reach + kWholePixel / 2 - 1) >> kSubpixelBits)) {
    if (axis.filter == Filter::nearest) first = i32(centre >> kSubpixelBits), end = first + 1;
    if (first < axis.low) first = axis.low;
    if (end > axis.high) end = axis.high;
    const bool is_outside = centre < axis.low * kWholePixel || centre >= axis.high * kWholePixel;
    if (is_outside && axis.filter != Filter::area) end = first;
  }

  __device__ bool empty() const { return end <= first; }

  __device__ i32 weight(int source) const {
    const i64 offset = source * kWholePixel + kWholePixel / 2 - centre;
    const i64 distance = offset < 0 ? -offset : offset, nearness = axis.reach - distance;
    switch (axis.filter) {
      case Filter::triangle:
        return i32(nearness >> axis.weight_shift);
      case Filter::area:  // the share of the source pixel that is covered; never nothing
        return i32((nearness < kWholePixel ? nearness : kWholePixel) >>
                   (kSubpixelBits - kWeightBits)) +
               (nearness >> (kSubpixelBits - kWeightBits) == 0);
      case Filter::lanczos: {
        const i64 window = lanczos_window(distance * axis.inverse_reach >> (60 - kSubpixelBits));
        return i32((window + (kWholePixel >> (kWeightBits + 1))) >> (kSubpixelBits - kWeightBits));
      }
      default:
        return 1;
    }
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
    if (is_real) return Sample(exact);
    // Lanczos overshoots at an edge.
    constexpr double kRange = sizeof(Sample) == 1 ? 0x1p8 : sizeof(Sample) == 2 ? 0x1p16 : 0x1p32;
    constexpr double kLeast = Sample(-1) < Sample(0) ? -kRange / 2 : 0, kMost = kLeast + kRange - 1;
    return Sample(rint(exact < kLeast ? kLeast : exact > kMost ? kMost : exact));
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
