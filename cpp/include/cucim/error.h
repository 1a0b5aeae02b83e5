#pragma once

#include <exception>
#include <stdexcept>

namespace cucim {

// The file cannot be opened, is no image that we know, or describes itself impossibly.
struct FormatError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Pixels cannot be had: a tile is damaged, missing from the file, or in an unknown codec.
struct ReadError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The bytes did not come: a server or a disk failed, or the file was replaced. They may be sound.
struct FetchError : ReadError {
  using ReadError::ReadError;
};

// There is no usable GPU, or its driver refused a call.
struct GpuError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct GpuOutOfMemory : GpuError {
  using GpuError::GpuError;
};

// Whether a failure is the file's, and not the machine's.
inline bool is_damage(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const FetchError&) {
    return false;
  } catch (const ReadError&) {
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace cucim
