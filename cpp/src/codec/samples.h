// The steps between a codec's output and pixels. Each works in place, on the needed rows.
#pragma once

#include "cucim/codec/codecs.h"

namespace cucim {

void reverse_bits(Bytes stream, MutableBytes out);

void interleave_slices(const Encoding&, const TileExtent&, Bytes slices, MutableBytes tile);

// From `Decoded::stored_bytes` to `Decoded::samples`. `spare` is as large as `tile`.
// Returns whichever of the two holds the result.
MutableBytes unpack(const Encoding&, const TileExtent&, MutableBytes tile, MutableBytes spare);

void convert_ycbcr(const TileExtent& extent, MutableBytes tile);
void invert(const Encoding& encoding, const TileExtent& extent, MutableBytes tile);
void apply_palette(const Encoding& encoding, const TileExtent&, Bytes indices, MutableBytes rgb);

}  // namespace cucim
