#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <exception>
#include <optional>

#include "cucim/error.h"
#include "cucim/read/pixels.h"

namespace cucim::python {

namespace py = pybind11;

void bind_slides(py::module_& module);
void bind_reading(py::module_& module);
void bind_fallback_codec(py::module_& module);

py::capsule export_dlpack(const Pixels& pixels, bool as_batch, bool is_versioned);
std::pair<int, int> dlpack_device(const Pixels& pixels);

// Python ends a daemon thread that takes the GIL at exit by unwinding it. That must not happen
// inside a destructor, so this does not use gil_scoped_release.
template <class Action>
auto without_gil(Action action) {
  std::optional<decltype(action())> result;
  std::exception_ptr failure;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    result.emplace(action());
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(state);
  if (failure) std::rethrow_exception(failure);
  return std::move(*result);
}

// A reference that reading threads may copy and drop without holding the GIL.
inline std::shared_ptr<py::object> share(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            if (!Py_IsInitialized()) return;
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

// Calls Python from a reading thread. What it raises is the tile's fault, and becomes a ReadError.
template <class Action>
auto call_for_tile(Action action) {
  const py::gil_scoped_acquire gil;
  try {
    return action();
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    throw ReadError(py::str(error.value()).cast<std::string>());
  }
}

inline py::memoryview view_of(MutableBytes bytes) {
  return py::memoryview::from_memory(bytes.data(), py::ssize_t(bytes.size()));
}

inline py::memoryview view_of(Bytes bytes) {
  return py::memoryview::from_memory(bytes.data(), py::ssize_t(bytes.size()));
}

// NumPy's name for a sample type, such as "<u2".
std::string typestr_of(SampleType type);
SampleType sample_type_of(const std::string& typestr);

}  // namespace cucim::python

// Sizes are (width, height), and devices are an ordinal or None.
namespace pybind11::detail {

template <>
struct type_caster<cucim::Size> {
  PYBIND11_TYPE_CASTER(cucim::Size, const_name("tuple[int, int]"));

  bool load(handle source, bool convert) {
    make_caster<std::pair<std::int64_t, std::int64_t>> pair;
    if (!pair.load(source, convert)) return false;
    std::tie(value.width, value.height) = cast_op<std::pair<std::int64_t, std::int64_t>>(pair);
    return true;
  }
  static handle cast(cucim::Size size, return_value_policy, handle) {
    return pybind11::make_tuple(size.width, size.height).release();
  }
};

template <>
struct type_caster<cucim::gpu::Device> {
  PYBIND11_TYPE_CASTER(cucim::gpu::Device, const_name("int | None"));

  bool load(handle source, bool) {
    if (!source.is_none()) value.ordinal = source.cast<int>();
    return true;
  }
  static handle cast(cucim::gpu::Device device, return_value_policy, handle) {
    return (device.is_gpu() ? object(int_(device.ordinal)) : none()).release();
  }
};

}  // namespace pybind11::detail
