#pragma once

#include "codec/tile_decoder.h"
#include "plan/job.h"

namespace cucim {

// Decoded pixels, row by row.
struct TileView {
  const std::uint8_t* corner = nullptr;  // null where there is only fill
  std::int64_t row_bytes = 0;
  int pixel_bytes = 0;

  const std::uint8_t* at(std::int64_t x, std::int64_t y) const {
    return corner + y * row_bytes + x * pixel_bytes;
  }
};

// Reads and decodes tiles on the CPU, for either device. It is the last decoder, so it is the one
// that finds a tile damaged, and both devices say the same of it.
class CpuTiles {
 public:
  // The view lasts until the next call. Nothing for a tile that failed: the chunk has been told.
  std::optional<TileView> fetch(const Chunk& chunk, const TileUse& tile, Rect needed);

  std::size_t held_bytes() const {
    return stream_.capacity() + cached_.capacity() + decoder_.held_bytes();
  }

 private:
  TileView decode(const Chunk& chunk, const TileUse& tile, Rect needed);

  Buffer stream_, cached_;
  TileDecoder decoder_;
};

}  // namespace cucim
