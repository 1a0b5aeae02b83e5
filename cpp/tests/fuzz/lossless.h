#pragma once

#include <cstdio>

#include "both_devices.h"

namespace cucim {

constexpr std::int64_t kMostFuzzedBytes = 40'000;  // several windows of the kernels' output

// Any bytes as a lossless tile: the emulated GPU gives the CPU's pixels, or the CPU's error. A
// changed stream seldom keeps its size, so the tile is made as large as the CPU finds the stream.
inline void compare_devices(Compression compression, Bytes stream) {
  long bytes = kMostFuzzedBytes;
  const auto in_largest_tile = decode_on({}, compression, stream, {bytes, 1}, 1);
  if (const auto* error = std::get_if<std::string>(&in_largest_tile)) {
    std::sscanf(error->c_str(), "fuzzed, tile 0: it holds %ld of", &bytes);
  }
  const Size size{std::max(bytes, 1l), 1};
  if (decode_on({0}, compression, stream, size, 1) != decode_on({}, compression, stream, size, 1)) {
    std::abort();
  }
}

}  // namespace cucim
