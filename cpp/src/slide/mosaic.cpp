// Levels that are put together: from several images, whose grids of tiles are stacked, or from
// pieces of tiles.

#include <algorithm>
#include <cmath>

#include "cucim/error.h"
#include "cucim/limits.h"
#include "cucim/slide/level.h"

namespace cucim {
namespace {

class StackedTiles final : public TileStore {
 public:
  struct Layer {
    std::shared_ptr<const TileStore> tiles;
    std::int64_t first_row, across;
  };

  StackedTiles(std::vector<Layer> layers, std::int64_t across)
      : layers_(std::move(layers)), across_(across) {}

  std::string identity() const override {
    std::string joined = "stacked";
    for (const Layer& layer : layers_) {
      const std::string own = layer.tiles->identity();
      if (own.empty()) return own;
      joined += '|' + own;
    }
    return joined;
  }

  std::uint64_t byte_count(std::int64_t tile) const override {
    const auto [store, number] = find(tile);
    return store ? store->byte_count(number) : 0;
  }

  void read(std::int64_t tile, MutableBytes out) const override {
    const auto [store, number] = find(tile);
    store->read(number, out);
  }

  std::vector<Extent> extents_of(std::span<const std::int64_t> tiles) const override {
    std::vector<Extent> extents;
    for (const std::int64_t tile : tiles) {
      const auto [store, number] = find(tile);
      const std::vector<Extent> own =
          store ? store->extents_of({&number, 1}) : std::vector{Extent{}};
      if (own.empty()) return {};
      extents.push_back(own.front());
    }
    return extents;
  }

  std::unique_ptr<Fetcher> make_fetcher() const override {
    return layers_.front().tiles->make_fetcher();
  }

 private:
  // There is no store for the tiles to the right of a narrow layer.
  std::pair<const TileStore*, std::int64_t> find(std::int64_t tile) const {
    const std::int64_t row = tile / across_, column = tile % across_;
    const Layer& layer = *(std::ranges::upper_bound(layers_, row, {}, &Layer::first_row) - 1);
    return {column < layer.across ? layer.tiles.get() : nullptr,
            (row - layer.first_row) * layer.across + column};
  }

  std::vector<Layer> layers_;
  std::int64_t across_;
};

void check_alike(const Level& level, const Level& first) {
  if (level.grid.tile != first.grid.tile || level.grid.placement ||
      !std::ranges::equal(level.planes, first.planes, {}, &Plane::encoding, &Plane::encoding)) {
    throw FormatError(first.name + ": the regions differ in their tiles or their encoding");
  }
}

struct CutAxis {
  std::int64_t first, length, at;
  Shift shift;
};

// `room` is the tile's length.
CutAxis cut_axis(double in_tile, double length, double at, std::int64_t room) {
  const auto from = std::int64_t(in_tile * Shift::kFromSteps);
  const std::int64_t to = std::llround(at * Shift::kToSteps), first = from / Shift::kFromSteps;
  const Shift shift{std::int32_t(std::ceil(length)), std::uint16_t(from % Shift::kFromSteps),
                    std::uint16_t(to & (Shift::kToSteps - 1))};
  return {first, std::min(shift.length + std::int64_t(shift.from > 0), room - first),
          (to - shift.to) / Shift::kToSteps, shift};
}

}  // namespace

Level placed(Level level, std::span<const TilePiece> pieces, Size canvas) {
  Grid& grid = level.grid;
  std::vector<Part> parts;
  Placement::Shifts shifts;
  bool is_blended = false;
  for (const auto& [tile, x_in_tile, y_in_tile, width, height, x, y] : pieces) {
    const auto is_within = [](double value, double end) { return value >= 0 && value < end; };
    const auto is_side = [&](double value) { return is_within(value, limits::kSide); };
    if (!is_within(tile, double(grid.count())) ||
        !std::ranges::all_of(
            std::array{x_in_tile, y_in_tile, width, height, std::abs(x), std::abs(y)}, is_side)) {
      throw FormatError(level.name + ": an image lies far outside the slide");
    }
    const auto index = std::int64_t(tile);
    const Size room = grid.valid_part(index);
    const CutAxis across = cut_axis(x_in_tile, width, x, room.width);
    const CutAxis down = cut_axis(y_in_tile, height, y, room.height);
    const Rect stored{index % grid.across() * grid.tile.width + across.first,
                      index / grid.across() * grid.tile.height + down.first, across.length,
                      down.length};
    if (stored.empty()) continue;
    parts.push_back({stored, {across.at, down.at}});
    shifts.emplace_back(across.shift, down.shift);
    is_blended |= across.shift.from || across.shift.to || down.shift.from || down.shift.to;
  }
  if (is_blended && level.sample_type() != SampleType{})
    throw FormatError(level.name + ": only bytes can be placed between pixels");
  if (!is_blended) shifts = {};
  grid.crop = canvas;
  grid.placement = std::make_shared<Placement>(std::move(parts), std::move(shifts));
  level.check();
  return level;
}

Level mosaic(const std::vector<PlacedLevel>& images, Size canvas) {
  Level whole = images.at(0).level;
  Grid& grid = whole.grid;
  std::vector<Part> parts;
  std::int64_t top = 0;
  for (const auto& [level, at] : images) {
    check_alike(level, images.front().level);
    if (std::min(at.x, at.y) < -limits::kSide || std::max(at.x, at.y) > limits::kSide) {
      throw FormatError(whole.name + ": a region lies far outside the slide");
    }
    parts.push_back({{0, top, level.size().width, level.size().height}, at});
    grid.image = {std::max(grid.image.width, level.grid.image.width),
                  top + level.grid.image.height};
    top = round_up(grid.image.height, grid.tile.height);
  }
  grid.crop = canvas;
  grid.placement = std::make_shared<Placement>(parts);
  whole.check();
  for (std::size_t plane = 0; images.size() > 1 && plane < whole.planes.size(); ++plane) {
    std::vector<StackedTiles::Layer> layers;
    for (std::size_t i = 0; i < images.size(); ++i) {
      layers.push_back({images[i].level.planes[plane].tiles, parts[i].stored.y / grid.tile.height,
                        images[i].level.grid.across()});
    }
    whole.planes[plane].tiles = std::make_shared<StackedTiles>(std::move(layers), grid.across());
  }
  return whole;
}

}  // namespace cucim
