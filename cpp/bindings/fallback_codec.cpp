// The last row of the codec table: a Python function, for every codec that was not linked.

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>

#include <cstring>

#include "bindings.h"
#include "cucim/codec/codecs.h"

namespace cucim::python {
namespace {

Decoded take_stored_bytes(const Encoding& encoding, const TileExtent& extent,
                          const py::array& bytes, MutableBytes out) {
  std::memcpy(out.data(), bytes.data(), std::min<std::size_t>(bytes.nbytes(), out.size()));
  return stored_bytes(encoding, extent, bytes.nbytes());
}

void take_picture(const Encoding& encoding, const TileExtent& extent, const py::array& picture,
                  MutableBytes out) {
  check_picture(encoding, extent, {picture.shape(1), picture.shape(0)}, int(picture.shape(2)));
  if (picture.itemsize() != encoding.sample_bytes())
    throw ReadError("its samples are not of the type that the file says");
  const std::size_t pixel_bytes = encoding.samples * encoding.sample_bytes();
  for (std::int64_t y = extent.needed.y; y < extent.needed.bottom(); ++y) {
    std::memcpy(&out[y * extent.stored.width * pixel_bytes], picture.data(y),
                picture.shape(1) * pixel_bytes);
  }
}

// `decode(compression, stream, most_bytes)` gives what it made, and a contiguous array of it.
void set_python_codec(py::function decode) {
  set_fallback_codec([decode = share(decode)](const Encoding& encoding, const TileExtent& extent,
                                              Bytes stream, MutableBytes out) {
    const HeldGil gil;
    const py::bytes copy(reinterpret_cast<const char*>(stream.data()), stream.size());
    const auto [made, array] = call_for_tile(*decode, int(encoding.compression), copy, out.size())
                                   .cast<std::pair<Decoded, py::array>>();
    if (made == Decoded::stored_bytes) return take_stored_bytes(encoding, extent, array, out);
    if (made != Decoded::declined) take_picture(encoding, extent, array, out);
    return made;
  });
}

}  // namespace

void bind_fallback_codec(py::module_& module) {
  py::native_enum<Decoded>(module, "Decoded", "enum.Enum")
      .value("STORED_BYTES", Decoded::stored_bytes)
      .value("SAMPLES", Decoded::samples)
      .value("RGB", Decoded::rgb)
      .value("YCBCR", Decoded::ycbcr)
      .value("DECLINED", Decoded::declined)
      .finalize();
  module.def("set_fallback_codec", set_python_codec);
  module.def("linked_codec_names", linked_codec_names);
}

}  // namespace cucim::python
