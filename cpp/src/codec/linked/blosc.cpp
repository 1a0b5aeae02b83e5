#include <blosc.h>

#include "codec/linked_codecs.h"
#include "cucim/error.h"

namespace cucim {

Decoded decode_blosc(const Encoding& encoding, const TileExtent& extent, Bytes stream,
                     MutableBytes out) {
  std::size_t count = 0;
  const bool is_valid = blosc_cbuffer_validate(stream.data(), stream.size(), &count) == 0;
  if (is_valid && count > out.size()) throw ReadError("its Blosc stream holds more than a tile");
  if (!is_valid ||
      blosc_decompress_ctx(stream.data(), out.data(), count, /*threads=*/1) != int(count)) {
    throw ReadError("damaged Blosc stream");
  }
  return stored_bytes(encoding, extent, count);
}

}  // namespace cucim
