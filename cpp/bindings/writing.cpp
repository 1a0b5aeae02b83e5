// What the writers need: JPEG and halving on the GPU, and a level's tiles as they are stored.

#include "bindings.h"
#include "encode/encode.h"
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

}  // namespace

void bind_writing(py::module_& module) {
  module.attr("most_encoded_pixels") = kMostEncodedPixels;
  module.def("encode_jpeg", encode_tiles);
  module.def("halve", halve, py::call_guard<ReleasedGil>());
  module.def("borrow_from_gpu", borrow_from_gpu);
}

}  // namespace cucim::python
