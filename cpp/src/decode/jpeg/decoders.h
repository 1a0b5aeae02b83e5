#pragma once

#include "decode/batch_decoder.h"

namespace cucim {

extern const BatchDecoder kJpegKernels;
extern const BatchDecoder kRocJpeg;

// Throws GpuError, with the cause and the cure, if rocJPEG is installed and does not start.
bool start_rocjpeg(gpu::Context& context);

}  // namespace cucim
