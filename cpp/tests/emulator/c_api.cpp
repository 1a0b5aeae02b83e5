// The emulator for ctypes. Each call returns null, or the text of an error.

#include <exception>

#include "emulator.h"

namespace {

template <class Action>
const char* error_of(Action action) {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

extern "C" const char* emulator_compile(const char* source, const char* name, int wave_size,
                                        const emulator::Kernel** kernel) {
  return error_of([&] { *kernel = &emulator::compile(source, name, wave_size); });
}

extern "C" const char* emulator_launch(const emulator::Kernel* kernel, const emulator::Dim3* grid,
                                       const emulator::Dim3* block, unsigned shared_bytes,
                                       void** arguments) {
  return error_of([&] { emulator::launch(*kernel, *grid, *block, shared_bytes, arguments); });
}
