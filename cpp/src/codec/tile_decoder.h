#pragma once

#include <vector>

#include "cucim/codec/codecs.h"
#include "support/buffer.h"

namespace cucim {

// Checks and removes the checksum, if the encoding has one. Throws ReadError.
Bytes without_crc32c(const Encoding& encoding, Bytes stream);

// Turns a tile's bytes into pixels on the CPU. One serves one thread.
class TileDecoder {
 public:
  // Gives `extent.stored` pixels, of which only `extent.needed` are sure to be set. They last
  // until the next call. Throws ReadError.
  Bytes decode(const Encoding& encoding, const TileExtent& extent, Bytes stream);

  std::size_t held_bytes() const {
    return prepared_.capacity() + first_.capacity() + second_.capacity();
  }

 private:
  Bytes prepare(const Encoding& encoding, const TileExtent& extent, Bytes stream);

  std::vector<std::uint8_t> prepared_;
  Buffer first_, second_;
};

}  // namespace cucim
