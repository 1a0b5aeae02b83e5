#pragma once

#include "decode/batch_decoder.h"

namespace cucim {

// LZW, Deflate, LZ4, Blosc and Zstandard.
extern const BatchDecoder kLosslessKernels;

// Whether the kernels should have about that many of the level's tiles, as CUCIM_LOSSLESS_DECODER
// says or else as measurements do. With a cache, later reads count too.
bool prefers_lossless_kernels(const Level& level, std::size_t tile_count, bool is_cached);

// Whether the device's cache keeps such a tile as it is stored. A hit on one is then as much work
// for the GPU as a first read, which is worth it only if it saves most of the memory.
inline bool stays_compressed(std::size_t stored_bytes, std::size_t decoded_bytes) {
  return 4 * stored_bytes <= decoded_bytes;
}

}  // namespace cucim
