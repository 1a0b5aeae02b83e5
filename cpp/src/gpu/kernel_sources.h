#pragma once

#include <string>

namespace cucim::gpu {

// The text of kernels/`name`.cu, with the headers that every kernel gets in front of it.
std::string kernel_source(const std::string& name);

}  // namespace cucim::gpu
