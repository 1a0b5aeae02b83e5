// Codecs by name, and the last row of their table: a Python function, for those not linked.

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>

#include <cstring>
#include <map>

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

Plane chunk_plane(std::shared_ptr<TileStore> tiles, std::string typestr, int samples,
                  const std::string& codec, bool has_crc32c, std::int64_t slice,
                  std::int64_t slice_count, bool is_planar) {
  const std::map<std::string, Compression> codecs = {
      {"none", Compression::none}, {"zlib", Compression::deflate}, {"gzip", Compression::gzip},
      {"zstd", Compression::zstd}, {"blosc", Compression::blosc},  {"lz4", Compression::lz4}};
  if (!codecs.contains(codec)) throw FormatError("there is no codec called " + codec);
  if (slice < 0 || slice > slice_count - (is_planar ? samples : 1) ||
      !std::in_range<int>(slice_count)) {
    throw FormatError("a chunk cannot hold that many planes");
  }
  Encoding encoding;
  encoding.big_endian = typestr.starts_with('>');
  const SampleType type =
      sample_type_of(encoding.big_endian ? typestr.replace(0, 1, "<") : typestr);
  encoding.compression = codecs.at(codec);
  encoding.samples = samples;
  encoding.bits = 8 * type.bytes;
  encoding.kind = type.kind;
  encoding.array_chunk = {int(slice), int(slice_count), is_planar, has_crc32c};
  return {encoding, std::move(tiles)};
}

}  // namespace

void bind_codecs(py::module_& module) {
  using namespace py::literals;
  module.def("chunk_plane", chunk_plane, "tiles"_a, "typestr"_a, "samples"_a, "codec"_a,
             py::kw_only(), "has_crc32c"_a = false, "slice"_a = 0, "slice_count"_a = 1,
             "is_planar"_a = false);
  module.def("crc32c", [](std::string_view bytes) {
    return crc32c({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
  });
  module.attr("codec_numbers") =
      py::dict("gzip"_a = int(Compression::gzip), "lz4"_a = int(Compression::lz4),
               "blosc"_a = int(Compression::blosc));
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
