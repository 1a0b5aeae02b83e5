#include <libdeflate.h>

#include "codec/linked_codecs.h"
#include "cucim/error.h"

namespace cucim {

Decoded decode_deflate(const Encoding& encoding, const TileExtent& extent, Bytes stream,
                       MutableBytes out) {
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)>
      decoder(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decoder) throw std::bad_alloc();
  std::size_t count = 0;
  const auto decompress = encoding.compression == Compression::gzip ? libdeflate_gzip_decompress
                                                                    : libdeflate_zlib_decompress;
  switch (decompress(decoder.get(), stream.data(), stream.size(), out.data(), out.size(), &count)) {
    case LIBDEFLATE_SUCCESS:
      return stored_bytes(encoding, extent, count);
    case LIBDEFLATE_INSUFFICIENT_SPACE:
      throw ReadError("its Deflate stream holds more than a tile");
    default:
      throw ReadError("damaged Deflate stream");
  }
}

}  // namespace cucim
