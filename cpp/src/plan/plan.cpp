#include "cucim/plan/plan.h"

#include <algorithm>

namespace cucim {
namespace {

struct Piece {
  std::int64_t tile;
  Copy copy;
};

// `part` and `region` are in the level's pixels, as is `corner`, where the tile starts.
Piece piece_of(std::int64_t tile, Point corner, Rect part, Rect region, std::uint32_t number) {
  const auto narrow = [](std::int64_t value) { return std::int32_t(value); };
  return {tile,
          {number, narrow(part.x - corner.x), narrow(part.y - corner.y), narrow(part.x - region.x),
           narrow(part.y - region.y), narrow(part.width), narrow(part.height)}};
}

void cut_region(const Grid& grid, Rect region, std::uint32_t number, std::vector<Piece>& pieces) {
  const auto fill = [&](Rect part) {
    if (part.empty()) return;
    pieces.push_back(piece_of(TileUse::kOutside, {part.x, part.y}, part, region, number));
  };
  const Rect inside = region.overlap(Rect::of(grid.shown()));
  if (inside.empty()) return fill(region);
  fill(Rect::between(region.x, region.y, region.right(), inside.y));
  fill(Rect::between(region.x, inside.y, inside.x, inside.bottom()));
  fill(Rect::between(inside.right(), inside.y, region.right(), inside.bottom()));
  fill(Rect::between(region.x, inside.bottom(), region.right(), region.bottom()));

  const auto [width, height] = grid.tile;
  const std::int64_t across = grid.across();
  for (std::int64_t row = inside.y / height; row * height < inside.bottom(); ++row) {
    for (std::int64_t column = inside.x / width; column * width < inside.right(); ++column) {
      const Rect cell{column * width, row * height, width, height};
      pieces.push_back(
          piece_of(row * across + column, {cell.x, cell.y}, inside.overlap(cell), region, number));
    }
  }
}

}  // namespace

Plan plan_reads(const Grid& grid, std::span<const Point> origins, Size size) {
  std::vector<Piece> pieces;
  for (std::uint32_t number = 0; number < origins.size(); ++number) {
    const auto [x, y] = origins[number];
    cut_region(grid, {x, y, size.width, size.height}, number, pieces);
  }
  std::ranges::sort(pieces, {}, &Piece::tile);

  Plan plan;
  plan.copies.reserve(pieces.size());
  for (const auto& [tile, copy] : pieces) {
    if (plan.tiles.empty() || plan.tiles.back().index != tile) {
      plan.tiles.push_back({tile, copy.in_tile(), plan.copies.size(), 0});
    }
    TileUse& use = plan.tiles.back();
    use.needed = use.needed.joined(copy.in_tile());
    ++use.copy_count;
    plan.copies.push_back(copy);
  }
  return plan;
}

}  // namespace cucim
