// Cuts a rectangle out of a JPEG stream, without decoding it and without loss.
//
// libjpeg must decode every Huffman code in front of a region. Stepping over them is several times
// quicker, because one look-up can pass a few codes, and no coefficient is stored.
#pragma once

#include <optional>

#include "codec/jpeg_header.h"
#include "cucim/codec/codecs.h"

namespace cucim::jpeg {

struct Cropped {
  std::vector<std::uint8_t> stream;
  Point corner;  // in the whole picture
};

// A stream that gives the same pixels in `extent.needed`. `stream` must hold its own tables.
// Gives nothing where that saves little, and for a scan that is unusual or seems damaged.
std::optional<Cropped> crop(const Header& header, Bytes stream, const TileExtent& extent);

}  // namespace cucim::jpeg
