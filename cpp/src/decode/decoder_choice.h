#pragma once

#include <string>
#include <vector>

#include "decode/batch_decoder.h"

namespace cucim {

// The GPU decoders to try before the CPU, in order. Throws GpuError if a forced one cannot start.
// `jpeg_decoder` is "auto", "rocjpeg", "kernels", "cpu" or, to let CUCIM_JPEG_DECODER say, empty.
// Only the kernels can read from the device's cache, so with one in use "auto" means them.
std::vector<const BatchDecoder*> decoders_for(const Level& level, gpu::Device device,
                                              const std::string& jpeg_decoder, bool is_cached);

}  // namespace cucim
