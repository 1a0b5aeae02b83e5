// Runs GPU kernels on the CPU, for tests: one block at a time, one fiber for each thread.
//
// It finds wrong arithmetic, missing barriers, assumed wave widths, misaligned loads and, under
// AddressSanitizer, stray accesses. It does not model races between blocks or GPU rounding.
//
//   CUCIM_EMULATOR_REVERSE=1   run blocks and threads last to first
//   CUCIM_EMULATOR_SANITIZE=1  compile kernels with ASan and UBSan (preload libasan)
#pragma once

#include <string>

#include "kernel_abi.h"

namespace emulator {

// `name` may be a template-id. Throws std::runtime_error with the compiler's messages.
const Kernel& compile(const std::string& source, const std::string& name, int wave_size);

// Throws std::runtime_error for a launch that a GPU would refuse, or that would hang it.
void launch(const Kernel& kernel, Dim3 grid, Dim3 block, unsigned shared_bytes, void** arguments);

bool is_enabled(const char* environment_variable);

}  // namespace emulator
