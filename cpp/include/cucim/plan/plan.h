// Which tiles a set of regions needs, and which rectangles go where. Edges are clipped here, once.
#pragma once

#include <span>
#include <vector>

#include "cucim/slide/level.h"

namespace cucim {

struct Copy {
  std::uint32_t region;
  std::int32_t tile_x, tile_y, region_x, region_y, width, height;

  Rect in_tile() const { return {tile_x, tile_y, width, height}; }
};

struct TileUse {
  static constexpr std::int64_t kOutside = -1;  // no tile: its copies are to be filled

  std::int64_t index;
  Rect needed;  // encloses its copies
  std::size_t first_copy, copy_count;
};

// Every pixel of every region is in exactly one copy. Tiles are distinct, and in the file's order.
struct Plan {
  std::vector<TileUse> tiles;
  std::vector<Copy> copies;

  std::span<const Copy> copies_of(const TileUse& tile) const {
    return std::span(copies).subspan(tile.first_copy, tile.copy_count);
  }
};

Plan plan_reads(const Grid& grid, std::span<const Point> origins, Size size);

}  // namespace cucim
