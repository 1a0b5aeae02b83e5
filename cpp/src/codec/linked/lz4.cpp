#include <lz4.h>

#include "codec/byte_reader.h"
#include "codec/linked_codecs.h"

namespace cucim {

Decoded decode_lz4(const Encoding& encoding, const TileExtent& extent, Bytes stream,
                   MutableBytes out) {
  ByteReader fields(stream);
  const std::size_t count = fields.number(4);
  if (count > out.size()) throw ReadError("its LZ4 stream holds more than a tile");
  const Bytes block = fields.rest();
  if (std::max(count, block.size()) > LZ4_MAX_INPUT_SIZE ||
      LZ4_decompress_safe(reinterpret_cast<const char*>(block.data()),
                          reinterpret_cast<char*>(out.data()), int(block.size()),
                          int(count)) != int(count)) {
    throw ReadError("damaged LZ4 stream");
  }
  return stored_bytes(encoding, extent, count);
}

}  // namespace cucim
