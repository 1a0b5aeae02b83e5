#include <zstd.h>

#include "codec/linked_codecs.h"
#include "cucim/error.h"
#include "support/text.h"

namespace cucim {

Decoded decode_zstd(const Encoding& encoding, const TileExtent& extent, Bytes stream,
                    MutableBytes out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> decoder(
      ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!decoder) throw std::bad_alloc();
  const std::size_t count =
      ZSTD_decompressDCtx(decoder.get(), out.data(), out.size(), stream.data(), stream.size());
  if (ZSTD_isError(count)) {
    throw ReadError(concat("damaged Zstandard stream: ", ZSTD_getErrorName(count)));
  }
  return stored_bytes(encoding, extent, count);
}

}  // namespace cucim
