// What the host hands to the warping kernel, and the one pixel that both make. Positions are
// integers, so that the CPU and the GPU give the same pixels.
#pragma once

#include "pixels/filter_taps.cuh"

constexpr int kWarpCell = 16;  // pixels from one knot to the next
constexpr int kWarpBits = 10, kWarpPixel = 1 << kWarpBits;

// Where the centre of a pixel of the result lies in its block's source, times kWarpPixel.
struct WarpKnot {
  i32 x, y;
};

struct WarpSpan {
  i32 count;                    // of the result's pixels
  i32 skew;                     // how far the first of them lies past the first knot
  i32 shown_low, shown_high;    // those that lie inside the level
  i32 source_low, source_high;  // the source pixels that lie inside the stored image
};

struct WarpBlock {
  const u8* source;
  u8* target;
  i32 first_knot, knots_across;
  WarpSpan across, down;
};

// The two source pixels around a position.
struct WarpTaps {
  i32 first, second, second_weight;
  bool is_inside;

  __device__ WarpTaps(const WarpSpan& span, int pixel, int position, bool blends) {
    const int nearest = position >> kWarpBits, from_centre = position - kWarpPixel / 2;
    is_inside = pixel >= span.shown_low && pixel < span.shown_high && nearest >= span.source_low &&
                nearest < span.source_high;
    first = blends ? from_centre >> kWarpBits : nearest;
    second = first + 1 < span.source_high ? first + 1 : first;
    second_weight = from_centre & (kWarpPixel - 1);
    if (first < span.source_low) first = second;
  }
};

template <class Averaging>
__device__ void warp_pixel(const WarpBlock& block, const WarpKnot* knots,
                           const ResampleLayout& layout, bool blends, int x, int y) {
  using Sample = typename Averaging::Sample;
  using Sum = typename Averaging::Sum;
  const u32 column = x + block.across.skew, row = y + block.down.skew;
  const WarpKnot* above =
      knots + block.first_knot + row / kWarpCell * block.knots_across + column / kWarpCell;
  const WarpKnot* below = above + block.knots_across;
  const int right = column % kWarpCell, left = kWarpCell - right;
  const int lower = row % kWarpCell, upper = kWarpCell - lower;
  constexpr int kArea = kWarpCell * kWarpCell;
  const int at_x = upper * (left * above[0].x + right * above[1].x) +
                   lower * (left * below[0].x + right * below[1].x);
  const int at_y = upper * (left * above[0].y + right * above[1].y) +
                   lower * (left * below[0].y + right * below[1].y);
  const WarpTaps across(block.across, x, at_x / kArea, blends);
  const WarpTaps down(block.down, y, at_y / kArea, blends);

  const int channels = layout.channels;
  u8* const pixel = block.target + y * layout.target_row_bytes + i64(x) * channels * sizeof(Sample);
  if (!across.is_inside || !down.is_inside) {
    for (int i = 0; i < channels * int(sizeof(Sample)); ++i) pixel[i] = u8(layout.fill);
    return;
  }
  const auto* top =
      reinterpret_cast<const Sample*>(block.source + down.first * layout.source_row_bytes);
  const auto* bottom =
      reinterpret_cast<const Sample*>(block.source + down.second * layout.source_row_bytes);
  const int east = across.second_weight, west = kWarpPixel - east;
  const int south = down.second_weight, north = kWarpPixel - south;
  for (int channel = 0; channel < channels; ++channel) {
    const int first = across.first * channels + channel,
              second = across.second * channels + channel;
    Sample& sample = reinterpret_cast<Sample*>(pixel)[channel];
    if (!blends) {
      sample = top[first];
      continue;
    }
    const Sum sum = north * (Sum(west) * top[first] + Sum(east) * top[second]) +
                    south * (Sum(west) * bottom[first] + Sum(east) * bottom[second]);
    sample = Averaging::mean(sum, 1.0 / (kWarpPixel * kWarpPixel));
  }
}
