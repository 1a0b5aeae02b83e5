#pragma once

#include <string>
#include <vector>

#include "decode/batch_decoder.h"

namespace cucim {

// The GPU decoders to try before the CPU, in order. Throws GpuError if a forced one cannot start.
// The read needs about `tile_count` tiles. `jpeg_decoder` is for jpeg_decoders().
std::vector<const BatchDecoder*> decoders_for(const Level& level, gpu::Device device,
                                              std::size_t tile_count,
                                              const std::string& jpeg_decoder, bool is_cached);

}  // namespace cucim
