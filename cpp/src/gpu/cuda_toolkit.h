#pragma once

#include "gpu/library.h"

namespace cucim::gpu {

// Where the CUDA toolkit's libraries may be: NVIDIA's Python packages first.
Folders cuda_toolkit_folders();

}  // namespace cucim::gpu
