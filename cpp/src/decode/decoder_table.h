#pragma once

#include <string>
#include <vector>

#include "decode/batch_decoder.h"

namespace cucim {

// The GPU decoders to try before the CPU, in order. Throws GpuError if a forced one cannot start.
// `jpeg_decoder` and `is_cached` are for jpeg_decoders().
std::vector<const BatchDecoder*> decoders_for(const Level& level, gpu::Device device,
                                              const std::string& jpeg_decoder, bool is_cached);

}  // namespace cucim
