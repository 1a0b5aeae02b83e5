// Any bytes as a JPEG tile: a header that parses must mean the same once it is written out.

#include "codec/jpeg_header.h"

#include <cstdlib>

#include "cucim/error.h"

using namespace cucim;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Bytes tile(data, size);
  Encoding encoding;
  if (size % 2) encoding.jpeg_tables.assign(data, data + size / 2);
  jpeg::Header header;
  try {
    header = jpeg::read_header(encoding, tile);
  } catch (const ReadError&) {
    return 0;
  }
  std::vector<std::uint8_t> standalone;
  jpeg::write_standalone(header, tile, standalone);
  const jpeg::Header again = jpeg::read_header({}, standalone);
  if (again.size != header.size || again.is_ycbcr != header.is_ycbcr ||
      jpeg::scan_of(standalone, again.scan_offset).size() !=
          jpeg::scan_of(tile, header.scan_offset).size()) {
    std::abort();
  }
  return 0;
}
