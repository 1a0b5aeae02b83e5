// Writes rectangles of decoded pixels, and of fill, into the result.

#include "common/placing.cuh"

// A sample is copied as one or more words.
template <class Word>
__device__ void place(const SamplePlacement& placement, const Layout& layout, u32 fill) {
  const SampleSource& source = placement.source;
  const int words = layout.sample_bytes / sizeof(Word);
  const Word constant = Word(0x0101010101010101ull * (source.corner ? 0xFF : fill));
  for_each_pixel(placement.width, placement.height, [&](i64 x, i64 y) {
    u8* const pixel = placement.target + y * placement.target_row_bytes + x * layout.pixel_bytes;
    for (int i = 0; i < layout.route_count; ++i) {
      const Route route = layout.routes[i];
      const bool is_stored = source.corner && route.sample != kOpaqueSample;
      const i64 at =
          y * source.row_bytes + x * source.pixel_bytes + i64(route.sample) * source.sample_bytes;
      for (int word = 0; word < words; ++word) {
        reinterpret_cast<Word*>(pixel)[route.channel * words + word] =
            is_stored ? reinterpret_cast<const Word*>(source.corner + at)[word] : constant;
      }
    }
  });
}

extern "C" __global__ void __launch_bounds__(kPlaceBlockWidth* kPlaceBlockHeight)
    place_samples(const SamplePlacement* placements, Layout layout, u32 fill) {
  const SamplePlacement placement = placements[blockIdx.x];
  // A caller's buffer may lie at any address.
  const u64 multiple_of = reinterpret_cast<u64>(placement.target) | layout.sample_bytes;
  if (multiple_of % 4 == 0) return place<u32>(placement, layout, fill);
  if (multiple_of % 2 == 0) return place<u16>(placement, layout, fill);
  place<u8>(placement, layout, fill);
}
