// What the writers need: JPEG and halving on the GPU, and a level's tiles as they are stored.

#include <pybind11/numpy.h>

#include "bindings.h"
#include "encode/encode.h"
#include "encode/stored_tiles.h"
#include "gpu/context.h"

namespace cucim::python {
namespace {

Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

// Python objects that native threads fill, so that no byte is copied while the GIL is held.
class TileList {
 public:
  std::vector<MutableBytes> make_room(std::size_t first, std::span<const std::size_t> sizes) {
    const HeldGil gil;
    std::vector<MutableBytes> rooms;
    tiles_.resize(std::max(tiles_.size(), first + sizes.size()));
    for (const std::size_t size : sizes) {
      const py::object& tile = tiles_[first++] = py::bytes(nullptr, size);
      rooms.emplace_back(reinterpret_cast<std::uint8_t*>(PyBytes_AS_STRING(tile.ptr())), size);
    }
    return rooms;
  }

  const std::vector<py::object>& tiles() const { return tiles_; }

 private:
  std::vector<py::object> tiles_;
};

std::vector<py::object> encode_tiles(const Pixels& pixels, std::string_view model) {
  TileList list;
  without_gil(
      [&] { encode_jpeg(pixels, bytes_of(model), std::bind_front(&TileList::make_room, &list)); });
  return list.tiles();
}

// `owner` holds a C-ordered array on a GPU, whose kernels may still be running.
Pixels borrow_from_gpu(py::object owner, std::uintptr_t address,
                       std::array<std::int64_t, 4> shape) {
  auto* const memory = reinterpret_cast<std::uint8_t*>(address);
  const gpu::Device device = gpu::device_of(memory);
  without_gil([&] { gpu::Context::of(device).wait_for_all_streams(); });
  return {{share(owner), memory}, device, shape[0], {shape[2], shape[1]}, int(shape[3]), {}};
}

using ByteArray = py::array_t<std::uint8_t>;

// `pixels` has the shape (height, width, channels). Its rows may lie apart.
ByteArray halve_bytes(ByteArray pixels) {
  const py::ssize_t channels = pixels.shape(2);
  if (pixels.strides(1) != channels || (channels > 1 && pixels.strides(2) != 1)) {
    pixels = py::array_t<std::uint8_t, py::array::c_style>(pixels);
  }
  ByteArray half({pixels.shape(0) / 2, pixels.shape(1) / 2, channels});
  const std::size_t row_bytes = half.strides(0);
  const py::ssize_t rows = half.size() ? half.shape(0) : 0, stride = pixels.strides(0);
  const std::uint8_t* const source = pixels.data();
  std::uint8_t* const target = half.mutable_data();
  without_gil([&] {
    for (py::ssize_t y = 0; y < rows; ++y) {
      const std::uint8_t* const upper = source + 2 * y * stride;
      halve_row(upper, upper + stride, int(channels), {target + y * row_bytes, row_bytes});
    }
  });
  return half;
}

py::list read_stored_row(const StoredTiles& stored, std::int64_t row) {
  py::list tiles;
  for (const StoredTiles::Tile& tile : without_gil([&] { return stored.read_row(row); })) {
    tiles.append(py::bytes(reinterpret_cast<const char*>(tile.data()), tile.size()));
  }
  return tiles;
}

}  // namespace

void bind_writing(py::module_& module) {
  module.attr("most_encoded_pixels") = kMostEncodedPixels;
  module.def("encode_jpeg", encode_tiles);
  module.def("halve", halve, py::call_guard<ReleasedGil>());
  module.def("halve_bytes", halve_bytes);
  py::class_<StoredTiles>(module, "StoredTiles")
      .def(py::init(
          [](const Level& level) { return without_gil([&] { return StoredTiles(level); }); }))
      .def_property_readonly("coding", &StoredTiles::coding)
      .def_property_readonly("fill", &StoredTiles::fill)
      .def("read_row", read_stored_row);
  module.def("borrow_from_gpu", borrow_from_gpu);
}

}  // namespace cucim::python
