// How fast one device decodes JPEG with rocJPEG and with our kernels. It is measured once and kept
// beside the kernel cache, so that the choice between them, and with it the pixels, stay the same.
#pragma once

#include "cucim/decode/decoders.h"
#include "gpu/context.h"

namespace cucim {

// Both need rocJPEG to be installed.
std::optional<JpegSpeeds> stored_jpeg_speeds(const gpu::Context& context);
JpegSpeeds measure_and_store_jpeg_speeds(const gpu::Context& context);

}  // namespace cucim
