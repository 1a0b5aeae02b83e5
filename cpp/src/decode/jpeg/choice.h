#pragma once

#include <string>
#include <vector>

#include "decode/batch_decoder.h"

namespace cucim {

// The GPU's JPEG decoders to try, in order. Throws GpuError if a forced one cannot start.
// `wanted` is "auto", "rocjpeg", "kernels", "cpu" or, to let CUCIM_JPEG_DECODER say, empty.
// Only the kernels can read from the device's cache, so with one in use "auto" means them.
std::vector<const BatchDecoder*> jpeg_decoders(gpu::Device device, const std::string& wanted,
                                               bool is_cached);

}  // namespace cucim
