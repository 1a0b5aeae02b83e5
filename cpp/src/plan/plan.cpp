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

// `part` is shown where the stored image lies `shift` further on.
void cut_into_tiles(const Grid& grid, Rect part, Point shift, Rect region, std::uint32_t number,
                    std::vector<Piece>& pieces) {
  const auto [width, height] = grid.tile;
  const std::int64_t across = grid.across();
  const Rect stored{part.x + shift.x, part.y + shift.y, part.width, part.height};
  for (std::int64_t row = stored.y / height; row * height < stored.bottom(); ++row) {
    for (std::int64_t column = stored.x / width; column * width < stored.right(); ++column) {
      const Rect cell{column * width - shift.x, row * height - shift.y, width, height};
      pieces.push_back(
          piece_of(row * across + column, {cell.x, cell.y}, part.overlap(cell), region, number));
    }
  }
}

// Covers `rest` with the first of `parts` that reaches it, and what is left with the others.
void cut_region(const Grid& grid, std::span<const Part> parts, Rect rest, Rect region,
                std::uint32_t number, std::vector<Piece>& pieces) {
  if (rest.empty()) return;
  for (; !parts.empty(); parts = parts.subspan(1)) {
    const Part& part = parts.front();
    const Rect inside = rest.overlap(part.shown()).overlap(Rect::of(grid.shown()));
    if (inside.empty()) continue;
    const Point shift{part.stored.x - part.at.x, part.stored.y - part.at.y};
    cut_into_tiles(grid, inside, shift, region, number, pieces);
    for (const Rect side : {Rect::between(rest.x, rest.y, rest.right(), inside.y),
                            Rect::between(rest.x, inside.y, inside.x, inside.bottom()),
                            Rect::between(inside.right(), inside.y, rest.right(), inside.bottom()),
                            Rect::between(rest.x, inside.bottom(), rest.right(), rest.bottom())}) {
      cut_region(grid, parts.subspan(1), side, region, number, pieces);
    }
    return;
  }
  pieces.push_back(piece_of(TileUse::kOutside, {rest.x, rest.y}, rest, region, number));
}

// The same for any number of parts: an area with many is halved until each half has few.
void cut_mosaic(const Grid& grid, Rect area, Rect region, std::uint32_t number,
                std::vector<Piece>& pieces) {
  constexpr std::size_t kMostParts = 32;
  std::vector<Part> parts;
  for (const std::uint32_t part : grid.placement->touching(area)) {
    parts.push_back(grid.placement->parts()[part]);
    if (parts.size() > kMostParts || parts.back().shown().overlap(area) == area) break;
  }
  if (parts.size() <= kMostParts) return cut_region(grid, parts, area, region, number, pieces);
  Rect first = area, second = area;
  if (area.width > area.height) {
    first.width /= 2, second.x += first.width, second.width -= first.width;
  } else {
    first.height /= 2, second.y += first.height, second.height -= first.height;
  }
  for (const Rect half : {first, second}) cut_mosaic(grid, half, region, number, pieces);
}

}  // namespace

Plan plan_reads(const Grid& grid, std::span<const Point> origins, Size size) {
  const Part whole{Rect::of(grid.image), {}};
  std::vector<Piece> pieces;
  for (std::uint32_t number = 0; number < origins.size(); ++number) {
    const auto [x, y] = origins[number];
    const Rect region{x, y, size.width, size.height};
    grid.placement ? cut_mosaic(grid, region, region, number, pieces)
                   : cut_region(grid, {&whole, 1}, region, region, number, pieces);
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
