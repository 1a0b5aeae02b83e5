// Finds the bytes of every code block, from the packet headers (T.800, B.10).
#pragma once

#include "codec/jpeg2000_layout.h"

namespace cucim::jpeg2000 {

// What one layer adds to a code block.
struct Piece {
  std::size_t block;
  Bytes bytes;
};

struct Contents {
  std::vector<CodeBlock> blocks;
  std::vector<Piece> pieces;  // in the stream's order
};

// Throws Unsupported, or ReadError if the packets leave much of the tile's data unexplained.
Contents read_packets(const Header& header, const TileData& tile);

// Throws that ReadError alone. OpenJPEG takes such a stream for a blurred picture.
void check_packets(Bytes stream);

}  // namespace cucim::jpeg2000
