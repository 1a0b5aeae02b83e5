#pragma once

#include <string>
#include <vector>

#include "decode/batch_decoder.h"

namespace cucim {

// The GPU decoders to try before the CPU, in order. `wanted` is "auto", "rocjpeg", "kernels", "cpu"
// or, to let CUCIM_JPEG_DECODER say, empty. Throws GpuError if a forced one cannot start.
std::vector<const BatchDecoder*> choose_decoders(gpu::Device device, const std::string& wanted);

}  // namespace cucim
