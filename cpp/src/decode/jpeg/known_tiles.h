// JPEG tiles whose pixels are known without decoding them, for testing a decoder as installed.
#pragma once

#include <array>
#include <vector>

#include "cucim/slide/level.h"

namespace cucim {

// Each is four by four squares of one colour: R, G, B as stored, or YCbCr 4:2:0.
constexpr int kKnownSquareSide = 16, kKnownTileSide = 4 * kKnownSquareSide;

Level known_tile(Colour colour);
std::array<int, 3> known_rgb(Colour colour, int square);

}  // namespace cucim
