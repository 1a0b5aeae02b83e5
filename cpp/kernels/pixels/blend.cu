// Lays pieces over each other. One thread makes one pixel of the result.

#include "common/placing.cuh"
#include "pixels/blend.cuh"

__device__ void blend_pixel(const BlendBlock& block, const BlendPiece* pieces,
                            const BlendLayout& layout, int x, int y) {
  const bool is_on_canvas =
      x >= block.left && x < block.right && y >= block.top && y < block.bottom;
  const int count = is_on_canvas ? block.piece_count : 0;
  const i64 column = i64(x) * layout.channels;
  for (int first = 0; first < layout.channels; first += kBlendChannels) {
    BlendedPixel pixel;
    for (int i = 0; i < count && pixel.cover < kFullCover; ++i) {
      const BlendPiece& piece = pieces[block.first_piece + i];
      if (u32(y - piece.down.at) > u32(piece.down.length) ||
          u32(x - piece.across.at) > u32(piece.across.length))
        continue;
      const u8* const layer = block.source + piece.layer * layout.source_image_bytes;
      pixel.add({piece.across, x}, {piece.down, y},
                layer + y * layout.source_row_bytes + column + first, layout,
                layout.channels - first);
    }
    pixel.write(block.target + y * layout.target_row_bytes + column + first, layout.fill,
                layout.channels - first);
  }
}

extern "C" __global__ void __launch_bounds__(kPlaceBlockWidth* kPlaceBlockHeight)
    blend(const BlendBlock* blocks, const BlendPiece* pieces, BlendLayout layout) {
  const BlendBlock block = blocks[blockIdx.x];
  for_each_pixel(block.width, block.height,
                 [&](int x, int y) { blend_pixel(block, pieces, layout, x, y); });
}
