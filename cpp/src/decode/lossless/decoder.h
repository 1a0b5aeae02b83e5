#pragma once

#include "decode/decoder_table.h"

namespace cucim {

// LZW, Deflate, LZ4, Blosc and Zstandard.
extern const BatchDecoder kLosslessKernels;

// Whether the kernels should have the level's tiles, as CUCIM_LOSSLESS_DECODER
// says or else as measurements do. With a cache, later reads count too.
bool prefers_lossless_kernels(const Level& level, const Workload& workload,
                              const std::function<std::vector<std::uint8_t>()>& sample_stream);

// Whether the device's cache keeps such a tile as it is stored. A hit on one is then as much work
// for the GPU as a first read, which is worth it only if it saves most of the memory.
inline bool stays_compressed(std::size_t stored_bytes, std::size_t decoded_bytes) {
  return 4 * stored_bytes <= decoded_bytes;
}

}  // namespace cucim
