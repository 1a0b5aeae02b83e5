#pragma once

#include <string>
#include <tuple>

#include "cucim/slide/level.h"

namespace cucim {

// A level's JPEG or JPEG 2000 tiles, as complete streams for another container.
class StoredTiles {
 public:
  // The codec, the colour, the chroma's subsampling, and whether JPEG 2000's wavelet is reversible.
  using Coding = std::tuple<std::string, std::string, Size, bool>;
  using Tile = std::vector<std::uint8_t>;

  // Throws std::invalid_argument, with the reason, if they cannot be copied.
  explicit StoredTiles(Level level);

  const Coding& coding() const { return coding_; }
  std::uint8_t fill() const { return level_.fill; }

  // A tile that the file leaves out is empty. Throws ReadError for one whose header is damaged or
  // unlike the first's, or that is cut short. JPEG loses its comments and application data.
  std::vector<Tile> read_row(std::int64_t row) const;

 private:
  const Plane& plane() const { return level_.planes[level_.channels.front().plane]; }
  Tile read_as_stored(std::int64_t index) const;
  Coding coding_of(Bytes tile) const;
  Tile complete(Tile tile) const;

  Level level_;
  Coding coding_;
};

}  // namespace cucim
