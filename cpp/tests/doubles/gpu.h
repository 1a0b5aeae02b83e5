// The emulated GPUs behind every double. They are stricter than real ones: work on a stream runs
// only when it is waited for, copies must be from pinned memory, and new memory is poisoned.
//
//   CUCIM_DOUBLE_DEVICES=N      how many there are (2)
//   CUCIM_DOUBLE_MEMORY=BYTES   allocations beyond this total fail
//   CUCIM_DOUBLE_VERSION=N      what the HIP runtime reports
#pragma once

#include <cstddef>

#include "kernel_abi.h"

namespace doubles {

// The numbers are the same in CUDA and HIP.
enum Status {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kInvalidHandle = 400,
};

constexpr int kNoCurrentDevice = -1, kPinned = -2;

struct Stream;

long setting(const char* name, long unless_set);
int device_count();
int& current_device();  // of the calling thread
int& last_error();      // likewise

int error_text(int status, const char** text);
int device_name(char* name, int length, int device);
int pointer_attribute(void* value, int attribute, const void* pointer);

// `owner` is a device, or kPinned.
int allocate(void** memory, std::size_t bytes, int owner);
int release(void* memory);
bool is_owned_by(int owner, const void* memory, std::size_t bytes);

int create_stream(Stream** stream);
int destroy_stream(Stream* stream);
int copy(void* to, const void* from, std::size_t bytes, Stream* stream, bool is_upload);
int synchronize(Stream* stream);
int synchronize_device();

// The code that the compiler doubles give is the wave size on a line, and then the source.
int load_module(void** module, const void* code);
int find_function(void** function, void* module, const char* name);
int launch(void* function, emulator::Dim3 grid, emulator::Dim3 block, unsigned shared_bytes,
           Stream* stream, void** arguments);

}  // namespace doubles
