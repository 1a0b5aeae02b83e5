// Any bytes as a JPEG 2000 tile: the emulated GPU gives OpenJPEG's pixels, or the CPU's error.

#include "both_devices.h"

using namespace cucim;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Bytes tile(data, size);
  if (decode_on({0}, Compression::jpeg2000, tile) != decode_on({}, Compression::jpeg2000, tile))
    std::abort();
  return 0;
}
