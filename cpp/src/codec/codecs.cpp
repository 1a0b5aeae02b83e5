#include <algorithm>
#include <cstring>

#include "codec/linked_codecs.h"
#include "cucim/error.h"
#include "support/text.h"

namespace cucim {
namespace {

Decoded copy_uncompressed(const Encoding& encoding, const TileExtent& extent, Bytes stream,
                          MutableBytes out) {
  std::memcpy(out.data(), stream.data(), std::min(stream.size(), out.size()));
  return stored_bytes(encoding, extent, stream.size());
}

struct LinkedCodec {
  Compression compression;
  const char* name;
  decltype(&copy_uncompressed) decode;
};

constexpr LinkedCodec kCodecs[] = {
    {Compression::none, "uncompressed", copy_uncompressed},
    {Compression::lzw, "lzw", decode_lzw},
#ifdef CUCIM_WITH_JPEG
    {Compression::jpeg, "jpeg", decode_jpeg},
#endif
#ifdef CUCIM_WITH_JPEG2000
    {Compression::aperio_jpeg2000_ycbcr, "jpeg2000", decode_jpeg2000},
    {Compression::aperio_jpeg2000_rgb, "jpeg2000", decode_jpeg2000},
    {Compression::jpeg2000, "jpeg2000", decode_jpeg2000},
#endif
#ifdef CUCIM_WITH_DEFLATE
    {Compression::deflate, "deflate", decode_deflate},
    {Compression::old_deflate, "deflate", decode_deflate},
    {Compression::gzip, "deflate", decode_deflate},
#endif
#ifdef CUCIM_WITH_ZSTD
    {Compression::zstd, "zstd", decode_zstd},
#endif
#ifdef CUCIM_WITH_LZ4
    {Compression::lz4, "lz4", decode_lz4},
#endif
#ifdef CUCIM_WITH_BLOSC
    {Compression::blosc, "blosc", decode_blosc},
#endif
};

// Never destroyed: it may belong to an interpreter that has already ended.
Codec& fallback = *new Codec;

}  // namespace

void set_fallback_codec(Codec codec) { fallback = std::move(codec); }

std::vector<std::string> linked_codec_names() {
  std::vector<std::string> names;
  for (const LinkedCodec& codec : kCodecs) names.push_back(codec.name);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Decoded run_codec(const Encoding& encoding, const TileExtent& extent, Bytes stream,
                  MutableBytes out) {
  const auto linked = std::ranges::find(kCodecs, encoding.compression, &LinkedCodec::compression);
  Decoded result = Decoded::declined;
  if (linked != std::end(kCodecs)) result = linked->decode(encoding, extent, stream, out);
  if (result == Decoded::declined && fallback) result = fallback(encoding, extent, stream, out);
  if (result == Decoded::declined) {
    throw ReadError(concat("there is no codec for TIFF compression ", int(encoding.compression)));
  }
  return result;
}

std::size_t least_stored_bytes(const Encoding& encoding, const TileExtent& extent) {
  if (encoding.array_chunk || encoding.has_low_bytes_first)
    return encoding.stream_bytes(extent.stored);
  const Size block = encoding.chroma_block;
  if (block.area() > 1) {
    return divide_up(extent.stored.width, block.width) *
           divide_up(extent.valid.height, block.height) * (block.area() + 2);
  }
  return divide_up(extent.stored.width * encoding.samples * encoding.bits, 8) * extent.valid.height;
}

Decoded stored_bytes(const Encoding& encoding, const TileExtent& extent, std::size_t count) {
  const std::size_t least = least_stored_bytes(encoding, extent);
  if (count < least) throw ReadError(concat("it holds ", count, " of its ", least, " bytes"));
  if (encoding.array_chunk && count > least) throw ReadError("it holds more than a tile");
  return Decoded::stored_bytes;
}

void check_picture(const Encoding& encoding, const TileExtent& extent, Size size, int samples) {
  // Tiles at the edge may be stored without their padding.
  if (size.width < extent.valid.width || size.width > extent.stored.width ||
      size.height < extent.valid.height || size.height > extent.stored.height) {
    throw ReadError(concat("it holds ", size, " pixels, not ", extent.stored));
  }
  if (samples != encoding.samples) {
    throw ReadError(concat("it holds ", samples, " samples a pixel, not ", encoding.samples));
  }
}

}  // namespace cucim
