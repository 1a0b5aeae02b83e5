#pragma once

#include <vector>

#include "gpu/compiler.h"

namespace cucim::gpu {

// The installed NVRTC that serves most of the devices, each given as 90 for sm_90. Throws GpuError,
// with what to install, if none serves any.
Compiler find_nvrtc(int driver_major, const std::vector<int>& architectures);

}  // namespace cucim::gpu
