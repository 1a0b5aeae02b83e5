#include "codec/jpeg2000_layout.h"

namespace cucim::jpeg2000 {
namespace {

constexpr std::size_t kMostBlocks = 1 << 18;

// The columns and rows of the cells that touch `area`, in a grid that starts at the origin.
Rect cells_over(Rect area, Exponents cell) {
  if (area.empty()) return {};
  const Rect ends = thinned(area, cell);
  return Rect::between(area.x >> cell.x, area.y >> cell.y, ends.right(), ends.bottom());
}

Rect cell_at(std::int64_t column, std::int64_t row, Exponents cell) {
  return {column << cell.x, row << cell.y, 1 << cell.x, 1 << cell.y};
}

void add_blocks(Layout& layout, int component, Band band, Rect area, Exponents size) {
  const Rect cells = cells_over(area, size);
  if (cells.empty()) return;
  require(layout.blocks.size() + cells.size().area() <= kMostBlocks);
  layout.grids.push_back({layout.blocks.size(), int(cells.width), int(cells.height)});
  for (std::int64_t row = cells.y; row < cells.bottom(); ++row) {
    for (std::int64_t column = cells.x; column < cells.right(); ++column) {
      layout.blocks.push_back({component, band, area.overlap(cell_at(column, row, size))});
    }
  }
}

void add_precincts(Layout& layout, const Header& header, Rect tile, int component, int resolution) {
  const auto& [subsampling, coding, quantisation] = header.components[component];
  const int halvings = coding.levels - resolution;
  const Exponents step{subsampling.x + halvings, subsampling.y + halvings};
  const Exponents size = coding.precincts[resolution];
  const Rect whole = thinned(tile, step), cells = cells_over(whole, size);
  require(layout.precincts.size() + cells.size().area() <= kMostBlocks);
  // OpenJPEG skips the precincts whose size in pixels it cannot hold.
  require(header.progression <= Progression::rlcp ||
          std::max(size.x + step.x, size.y + step.y) < 31);

  for (std::int64_t row = cells.y; row < cells.bottom(); ++row) {
    for (std::int64_t column = cells.x; column < cells.right(); ++column) {
      const Rect cell = cell_at(column, row, size);
      const std::size_t first_grid = layout.grids.size();
      for (int quarter = resolution ? 1 : 0; quarter < (resolution ? 4 : 1); ++quarter) {
        const Band band{resolution, quarter % 2, quarter / 2};
        add_blocks(layout, component, band, in_band(whole.overlap(cell), band), coding.block);
      }
      const Point corner{std::max(tile.x, cell.x << step.x), std::max(tile.y, cell.y << step.y)};
      layout.precincts.push_back(
          {component, resolution, corner, first_grid, layout.grids.size() - first_grid});
    }
  }
}

std::array<std::int64_t, 4> place_in(Progression progression, const Precinct& precinct) {
  const auto [x, y] = precinct.corner;
  switch (progression) {
    case Progression::rpcl:
      return {precinct.resolution, y, x, precinct.component};
    case Progression::pcrl:
      return {y, x, precinct.component, precinct.resolution};
    case Progression::cprl:
      return {precinct.component, y, x, precinct.resolution};
    default:
      return {precinct.resolution, precinct.component, y, x};
  }
}

}  // namespace

Rect thinned(Rect area, Exponents step) {
  const auto up = [](std::int64_t at, int exponent) { return -(-at >> exponent); };
  return Rect::between(up(area.x, step.x), up(area.y, step.y), up(area.right(), step.x),
                       up(area.bottom(), step.y));
}

Rect in_band(Rect area, Band band) {
  if (band.resolution == 0) return area;
  return thinned({area.x - band.is_high_x, area.y - band.is_high_y, area.width, area.height},
                 {1, 1});
}

Layout lay_out(const Header& header, const TileData& tile) {
  constexpr std::size_t kUsualBlocks = 96;
  Layout layout;
  layout.blocks.reserve(kUsualBlocks);
  layout.grids.reserve(kUsualBlocks);
  layout.precincts.reserve(kUsualBlocks / 3);
  for (int component = 0; component < int(header.components.size()); ++component) {
    const int levels = header.components[component].coding.levels;
    for (int resolution = 0; resolution <= levels; ++resolution) {
      add_precincts(layout, header, tile.area, component, resolution);
    }
  }
  std::ranges::sort(layout.precincts, {}, [&](const Precinct& precinct) {
    return place_in(header.progression, precinct);
  });
  return layout;
}

}  // namespace cucim::jpeg2000
