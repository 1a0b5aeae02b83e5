// Any bytes as a JPEG tile: the emulated GPU gives the CPU's pixels, or the CPU's error. So does a
// small region, which the CPU crops from the stream.

#include "both_devices.h"

using namespace cucim;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Bytes tile(data, size);
  auto expected = decode_on({}, Compression::jpeg, tile);
  if (decode_on({0}, Compression::jpeg, tile) != expected) std::abort();

  const Rect row{std::int64_t(size % 35), std::int64_t(size % kFuzzedTileSize.height), 6, 1};
  if (const auto* const pixels = std::get_if<0>(&expected)) {
    const auto first = pixels->begin() + 3 * (row.y * kFuzzedTileSize.width + row.x);
    expected = std::vector(first, first + 3 * row.width);
  }
  if (decode_on({}, Compression::jpeg, tile, kFuzzedTileSize, 3, row) != expected) std::abort();
  return 0;
}
