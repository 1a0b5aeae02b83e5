// One function for each codec. LZW is our own; the others are compiled if CMake finds the library.
#pragma once

#include "cucim/codec/codecs.h"

namespace cucim {

Decoded decode_blosc(const Encoding&, const TileExtent&, Bytes stream, MutableBytes out);
Decoded decode_deflate(const Encoding&, const TileExtent&, Bytes stream, MutableBytes out);
Decoded decode_jpeg(const Encoding&, const TileExtent&, Bytes stream, MutableBytes out);
Decoded decode_jpeg2000(const Encoding&, const TileExtent&, Bytes stream, MutableBytes out);
Decoded decode_lz4(const Encoding&, const TileExtent&, Bytes stream, MutableBytes out);
Decoded decode_lzw(const Encoding&, const TileExtent&, Bytes stream, MutableBytes out);
Decoded decode_zstd(const Encoding&, const TileExtent&, Bytes stream, MutableBytes out);

// Runs the table's codec for `encoding`, or the fallback.
Decoded run_codec(const Encoding& encoding, const TileExtent&, Bytes stream, MutableBytes out);

}  // namespace cucim
