#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cucim/codec/encoding.h"
#include "cucim/geometry.h"
#include "cucim/slide/placement.h"
#include "cucim/slide/tile_store.h"
#include "cucim/slide/warp.h"

namespace cucim {

// An image cut into equal tiles. Strips are tiles as wide as the image.
struct Grid {
  Size image, tile;
  std::optional<Size> crop = std::nullopt;  // where the stored image is padded beyond the real one

  // If there is one, its parts alone are shown, on a canvas as large as `crop`.
  std::shared_ptr<const Placement> placement = nullptr;
  // Of each tile, where they differ. Each lies in the corner of its cell.
  std::shared_ptr<const std::vector<Size>> tile_sizes = nullptr;

  Size shown() const { return crop.value_or(image); }

  std::int64_t across() const { return divide_up(image.width, tile.width); }
  std::int64_t down() const { return divide_up(image.height, tile.height); }
  std::int64_t count() const { return across() * down(); }

  Size stored_size(std::int64_t index) const { return tile_sizes ? (*tile_sizes)[index] : tile; }

  // The part of a tile that lies inside the image.
  Size valid_part(std::int64_t index) const {
    if (tile_sizes) return stored_size(index);
    return {std::min(tile.width, image.width - index % across() * tile.width),
            std::min(tile.height, image.height - index / across() * tile.height)};
  }
};

// Samples that are stored together: all of RGB, or one channel of many.
struct Plane {
  Encoding encoding;
  std::shared_ptr<const TileStore> tiles;
};

// Where one channel of the result comes from.
struct Channel {
  static constexpr int kOpaque = -1;  // as `sample`: 255, for an alpha that is not stored

  int plane = 0;
  int sample = 0;
};

// All that a format says about one image. Formats describe; they never touch pixels.
struct Level {
  std::string name;  // for errors: "slide.svs, level 2"
  Grid grid;
  bool striped = false;
  std::uint8_t fill = 0;  // every byte outside the image, and of tiles that are left out
  std::vector<Plane> planes;
  std::vector<Channel> channels;
  std::optional<Warp> warp = std::nullopt;
  int intervals_in_tile = 1;  // of NDPI, which other readers call its tiles

  Size size() const { return warp ? warp->size : grid.shown(); }
  SampleType sample_type() const { return planes.front().encoding.decoded_type(); }
  int pixel_bytes() const { return int(channels.size()) * sample_type().bytes; }

  std::vector<Channel> stored_channels() const;
  // The stored ones, except that 8-bit grey becomes RGBA, as cuCIM gives it.
  std::vector<Channel> default_channels() const;

  // Throws FormatError if the description contradicts itself or exceeds a limit.
  void check() const;
};

struct PlacedLevel {
  Level level;
  Point at;
};

// Images on one canvas. Throws FormatError unless their tiles are of one size and encoding.
Level mosaic(const std::vector<PlacedLevel>& images, Size canvas);

// A rectangle of one tile, and where it is shown. Both corners may lie between pixels.
struct TilePiece {
  double tile, x_in_tile, y_in_tile, width, height, x, y;
};

// The level as pieces of its tiles on a canvas, the first on top. Throws FormatError.
Level placed(Level level, std::span<const TilePiece> pieces, Size canvas);

}  // namespace cucim
