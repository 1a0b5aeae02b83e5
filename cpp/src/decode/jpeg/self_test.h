#pragma once

#include "decode/batch_decoder.h"

namespace cucim {

// Throws GpuError unless `decoder` gets the known tiles right. With none, the CPU is tested.
void test_on_known_tiles(gpu::Device device, const BatchDecoder* decoder);

}  // namespace cucim
