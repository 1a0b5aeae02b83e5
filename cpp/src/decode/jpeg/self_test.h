#pragma once

#include "decode/batch_decoder.h"

namespace cucim {

// Throws GpuError unless `decoder` gets the known tiles right. With none, the CPU is tested.
void test_on_known_tiles(gpu::Device device, const BatchDecoder* decoder);

// How many tiles of 256 x 256 pixels it decodes in a second. Throws GpuError if one is wrong.
double time_on_known_tiles(gpu::Device device, const BatchDecoder* decoder);

}  // namespace cucim
