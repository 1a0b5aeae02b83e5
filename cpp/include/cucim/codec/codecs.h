// The CPU's codecs: a table of the libraries that were linked, and one fallback for the rest.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cucim/codec/encoding.h"
#include "cucim/io/source.h"

namespace cucim {

struct TileExtent {
  Size stored;                  // the grid's cell
  Size valid;                   // the part of it that lies inside the image
  Rect needed;                  // the part that is being read; a codec may leave the rest unwritten
  bool is_known_sound = false;  // so a codec need not look for damage beyond the needed part
};

// What a codec left in its output.
enum class Decoded {
  stored_bytes,  // as an uncompressed tile holds them: packed, predicted, in the file's byte order
  samples,       // `extent.stored` pixels of whole, native samples
  rgb,           // the same, and known not to be YCbCr, whatever the container says
  ycbcr,         // the same, and known to be YCbCr
  declined,      // nothing: this stream is for the fallback
};

// Throws ReadError for a damaged stream. `out` has Encoding::stream_bytes().
using Codec = std::function<Decoded(const Encoding&, const TileExtent&, Bytes, MutableBytes out)>;

// Set this before the first read. It gets JPEG as complete streams that state their colour.
void set_fallback_codec(Codec codec);

std::vector<std::string> linked_codec_names();

// How many stored bytes cover the valid rows.
std::size_t least_stored_bytes(const Encoding& encoding, const TileExtent& extent);

// For a codec that produced `count` stored bytes: throws ReadError if they cannot be the tile.
Decoded stored_bytes(const Encoding& encoding, const TileExtent& extent, std::size_t count);

// Throws ReadError unless a picture of this size and kind can be the tile.
void check_picture(const Encoding& encoding, const TileExtent& extent, Size size, int samples);

// The CRC with Castagnoli's polynomial, which Zarr puts after chunks and shard indices.
std::uint32_t crc32c(Bytes bytes);

}  // namespace cucim
