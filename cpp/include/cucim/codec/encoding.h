#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cucim/geometry.h"

namespace cucim {

struct SampleType {
  // The values are DLPack's type codes.
  enum class Kind : std::uint8_t { signed_integer = 0, unsigned_integer = 1, real = 2 };

  Kind kind = Kind::unsigned_integer;
  int bytes = 1;
  bool operator==(const SampleType&) const = default;
};

// A codec that TIFF has goes by TIFF's number. Those that are not named here go to the fallback.
enum class Compression : std::uint32_t {
  none = 1,
  lzw = 5,
  jpeg = 7,
  deflate = 8,  // in zlib's wrapper
  old_deflate = 32946,
  aperio_jpeg2000_ycbcr = 33003,
  aperio_jpeg2000_rgb = 33005,
  jpeg2000 = 34712,
  zstd = 50000,
  gzip = 1 << 16,
  lz4,  // the decoded size in four bytes, and then one block
  blosc,
};

// What the container says that the stored samples mean.
enum class Colour { as_stored, inverted, ycbcr, palette };

enum class Predictor { none = 1, horizontal = 2, floating_point = 3 };

// A tile as array stores such as Zarr keep it: padded to its full size, and maybe in one stream
// with the same tile of other planes.
struct ArrayChunk {
  int slice = 0, slice_count = 1;  // where this tile is among the stream's, and how many there are
  bool is_planar = false;          // each of its samples has a slice, from that one on
  bool has_crc32c = false;         // of the stream, in the four bytes after it
  bool operator==(const ArrayChunk&) const = default;
};

// How the bytes of a tile become pixels.
struct Encoding {
  Compression compression = Compression::none;
  Colour colour = Colour::as_stored;
  int samples = 3;  // stored for each pixel
  int bits = 8;     // stored for each sample
  SampleType::Kind kind = SampleType::Kind::unsigned_integer;
  Predictor predictor = Predictor::none;
  bool big_endian = false;
  bool lowest_bit_first = false;
  Size chroma_block{1, 1};  // pixels that share a chroma sample in YCbCr that no codec expands
  std::vector<std::uint8_t> jpeg_tables;
  std::vector<std::uint8_t> palette;  // RGB triples, one for each of the 2^bits indices
  std::optional<ArrayChunk> array_chunk;
  bool is_bgr = false;  // the first three samples are in the reverse order of their channels
  bool has_low_bytes_first = false;  // all those of a tile's 16-bit samples, and then the high ones
  bool operator==(const Encoding&) const = default;

  // A stored sample, widened to the next size that arrays have.
  int sample_bytes() const { return bits <= 8 ? 1 : bits <= 16 ? 2 : bits <= 32 ? 4 : 8; }

  // A stream holds one slice, unless it is an array's chunk. Sizes are in whole samples.
  int first_slice() const { return array_chunk ? array_chunk->slice : 0; }
  int samples_in_slice() const { return array_chunk && array_chunk->is_planar ? 1 : samples; }
  std::size_t slice_bytes(Size tile) const {
    return tile.area() * samples_in_slice() * sample_bytes();
  }
  std::size_t stream_bytes(Size tile) const {
    return slice_bytes(tile) * (array_chunk ? array_chunk->slice_count : 1);
  }

  bool is_jpeg2000() const {
    return compression == Compression::aperio_jpeg2000_ycbcr ||
           compression == Compression::aperio_jpeg2000_rgb || compression == Compression::jpeg2000;
  }
  bool has_three_bytes() const { return samples == 3 && bits == 8; }
  bool is_said_to_be_ycbcr() const {
    return colour == Colour::ycbcr ||
           (compression == Compression::aperio_jpeg2000_ycbcr && has_three_bytes());
  }

  int decoded_samples() const { return colour == Colour::palette ? 3 : samples; }
  SampleType decoded_type() const {
    return colour == Colour::palette ? SampleType{} : SampleType{kind, sample_bytes()};
  }
  int decoded_pixel_bytes() const { return decoded_samples() * decoded_type().bytes; }
};

}  // namespace cucim
