#pragma once

#include <variant>

#include "../memory_source.h"
#include "cucim/read/reader.h"

namespace cucim {

constexpr Size kFuzzedTileSize{40, 24};

// The pixels of an image whose only tile is `stream`, or the reason that there are none.
inline std::variant<std::vector<std::uint8_t>, std::string> decode_on(
    gpu::Device device, Compression compression, Bytes stream, Size size = kFuzzedTileSize,
    int samples = 3, Rect region = {}) try {
  Plane plane{{}, tiles_in(std::make_shared<MemorySource>(stream), "", [=] {
                return ByteRanges{{0}, {stream.size()}};
              })};
  plane.encoding.compression = compression;
  plane.encoding.samples = samples;
  Level level{"fuzzed", {size, size}, /*striped=*/false, 0, {plane}, {}};
  level.channels = level.stored_channels();
  const Pixels pixels =
      copy_to(read_region(level, region.empty() ? Rect::of(size) : region, device), {});
  return std::vector(pixels.data.get(), pixels.data.get() + pixels.bytes());
} catch (const ReadError& error) {
  return error.what();
}

}  // namespace cucim
