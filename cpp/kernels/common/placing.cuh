// What the placing kernels share.
#pragma once

#include "common/layout.cuh"

// blockIdx.x picks the rectangle, blockIdx.y its rows.
template <class Action>
__device__ __forceinline__ void for_each_pixel(int width, int height, Action action) {
  for (i64 top = blockIdx.y * kPlaceRowsPerBlock; top < height;
       top += gridDim.y * kPlaceRowsPerBlock) {
    const u32 bottom = min(u32(height), u32(top) + kPlaceRowsPerBlock);
    // Rows innermost, so that all that depends on the column alone is worked out once.
    for (u32 x = threadIdx.x; x < u32(width); x += kPlaceBlockWidth) {
      for (u32 y = u32(top) + threadIdx.y; y < bottom; y += kPlaceBlockHeight) action(x, y);
    }
  }
}

// Full-range BT.601 in 16 fractional bits. Red is the lowest byte.
__device__ __forceinline__ u32 rgb_from_ycbcr(int luma, int cb, int cr) {
  const auto with = [luma](int chroma) {
    return u32(min(255, max(0, luma + ((chroma + 32768) >> 16))));
  };
  cb -= 128;
  cr -= 128;
  return with(91881 * cr) | with(-22554 * cb - 46802 * cr) << 8 | with(116130 * cb) << 16;
}
