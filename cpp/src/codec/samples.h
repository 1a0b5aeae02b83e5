// The steps between a codec's output and pixels. Each works in place, on the needed rows.
#pragma once

#include "cucim/codec/codecs.h"

namespace cucim {

// Calls `action` with a zero of the unsigned type that has `bytes` bytes.
template <class Action>
void with_word(int bytes, Action action) {
  if (bytes == 1) return action(std::uint8_t{});
  if (bytes == 2) return action(std::uint16_t{});
  if (bytes == 4) return action(std::uint32_t{});
  return action(std::uint64_t{});
}

void reverse_bits(Bytes stream, MutableBytes out);

void interleave_slices(const Encoding&, const TileExtent&, Bytes slices, MutableBytes tile);

// From `Decoded::stored_bytes` to `Decoded::samples`. `spare` is as large as `tile`.
// Returns whichever of the two holds the result.
MutableBytes unpack(const Encoding&, const TileExtent&, MutableBytes tile, MutableBytes spare);

void convert_ycbcr(const TileExtent& extent, MutableBytes tile);
void invert(const Encoding& encoding, const TileExtent& extent, MutableBytes tile);
void apply_palette(const Encoding& encoding, const TileExtent&, Bytes indices, MutableBytes rgb);

}  // namespace cucim
