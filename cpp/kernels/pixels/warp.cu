// Bends blocks of pixels. One thread makes one pixel of the result.

#include "common/placing.cuh"
#include "pixels/warp_taps.cuh"

// Not a generic lambda, which NVRTC would take for host code.
struct WarpWholeBlock {
  const WarpBlock& block;
  const WarpKnot* knots;
  const ResampleLayout& layout;
  bool blends;

  template <class Averaging>
  __device__ void operator()(Averaging) const {
    for_each_pixel(block.across.count, block.down.count, [&](int x, int y) {
      warp_pixel<Averaging>(block, knots, layout, blends, x, y);
    });
  }
};

extern "C" __global__ void __launch_bounds__(kPlaceBlockWidth* kPlaceBlockHeight)
    warp(const WarpBlock* blocks, const WarpKnot* knots, ResampleLayout layout, i32 blends) {
  with_averaging(layout, WarpWholeBlock{blocks[blockIdx.x], knots, layout, blends != 0});
}
