// Writes rectangles of pixels that the CPU decoded, and of fill, into the result.

#include "common/placing.cuh"

extern "C" __global__ void __launch_bounds__(kPlaceBlockWidth* kPlaceBlockHeight)
    place_samples(const SamplePlacement* placements, Layout layout, u32 fill) {
  const SamplePlacement placement = placements[blockIdx.x];
  for_each_pixel(placement.width, placement.height, [&](int x, int y) {
    u8* const pixel = placement.target + y * layout.row_bytes + i64(x) * layout.pixel_bytes;
    const i64 source_offset =
        y * placement.source_row_bytes + i64(x) * placement.source_pixel_bytes;
    for (int i = 0; i < layout.route_count; ++i) {
      const Route route = layout.routes[i];
      for (int byte = 0; byte < layout.sample_bytes; ++byte) {
        u8 value = placement.source ? 0xFF : u8(fill);
        if (placement.source && route.sample != kOpaqueSample) {
          value = placement.source[source_offset + route.sample * layout.sample_bytes + byte];
        }
        pixel[route.channel * layout.sample_bytes + byte] = value;
      }
    }
  });
}
