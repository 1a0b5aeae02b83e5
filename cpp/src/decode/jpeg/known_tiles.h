// JPEG tiles whose pixels are known without decoding them, for testing a decoder as installed.
#pragma once

#include <array>

#include "cucim/slide/level.h"

namespace cucim {

// A column of square tiles, no two alike: R, G, B as stored, or YCbCr 4:2:0. Each has four by four
// squares, whose top left 16 x 16 pixels have one colour. The rest has as much detail as tissue.
struct KnownTiles {
  Colour colour;
  int side;  // a multiple of 64
  int count;

  Level level() const;

  // Squares are numbered in raster order through the whole column.
  int square_count() const { return 16 * count; }
  Point probe_in(int square) const;
  std::array<int, 3> rgb_at_probe(int square) const;
};

}  // namespace cucim
