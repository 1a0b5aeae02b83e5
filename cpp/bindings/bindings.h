#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cucim/plan/pixels.h"
#include "gil.h"

namespace cucim::python {

void bind_levels(py::module_& module);
void bind_sources(py::module_& module);
void bind_tile_stores(py::module_& module);
void bind_tiff(py::module_& module);
void bind_caches(py::module_& module);
void bind_reading(py::module_& module);
void bind_codecs(py::module_& module);
void bind_writing(py::module_& module);

py::capsule export_dlpack(const Pixels& pixels, const std::vector<std::int64_t>& shape,
                          bool is_versioned);
std::pair<int, int> dlpack_device(const Pixels& pixels);

// Messages name files, whose names need not be UTF-8.
inline py::object message_of(const std::exception& error) {
  return py::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
}

inline void copy_tile(const py::bytes& tile, MutableBytes out) {
  const std::string_view bytes = tile;
  if (bytes.size() != out.size()) throw ReadError("it is not of the size that the file says");
  std::ranges::copy(bytes, out.begin());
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
