// Readers and the pixels that they give.

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>

#include "bindings.h"
#include "cucim/cache/cache.h"
#include "cucim/read/reader.h"
#include "read/picture_shrinking.h"

namespace cucim::python {
namespace {

using namespace py::literals;

// Memory that belongs to a Python object: (object, address, bytes).
using Borrowed = std::tuple<py::object, std::uintptr_t, std::size_t>;

std::shared_ptr<std::uint8_t> borrow(const py::object& owner, std::uintptr_t address) {
  return {share(owner), reinterpret_cast<std::uint8_t*>(address)};
}

// A reader waits for its threads as it goes, and they may be waiting for the GIL.
struct DeleteReader {
  void operator()(Reader* reader) const {
    const ReleasedGil released;
    delete reader;
  }
};
using OwnedReader = std::unique_ptr<Reader, DeleteReader>;

void check_signals() {
  const HeldGil gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

// `pairs` has shape (N, 2).
template <class Pair, class Number>
std::vector<Pair> pairs_in(const py::array& pairs) {
  const Array<Number> numbers(pairs);
  const auto* first = reinterpret_cast<const Pair*>(numbers.data());
  return {first, first + numbers.size() / 2};
}

struct Preloaded {
  std::shared_ptr<DeviceCache> tiles;
};

struct TileCache {
  std::shared_ptr<HostCache> tiles;
};

OwnedReader start_reader(std::shared_ptr<Level> level, const py::array& origins, Size size,
                         gpu::Device device, std::size_t batch_size, int workers, int prefetch,
                         const std::optional<Borrowed>& buffer, std::string jpeg_decoder,
                         std::optional<std::pair<double, double>> step, const Pixels* colour_table,
                         const Preloaded* preloaded, Resampling::Filter filter,
                         const TileCache* cache) {
  ReadRequest request;
  request.level = std::move(level);
  request.size = size;
  request.device = device;
  request.batch_size = batch_size;
  request.workers = workers;
  request.prefetch = prefetch;
  request.jpeg_decoder = std::move(jpeg_decoder);
  if (step) {
    request.resampling = {{step->first, step->second}, pairs_in<Exact, double>(origins), filter};
  } else {
    request.origins = pairs_in<Point, std::int64_t>(origins);
  }
  if (colour_table) request.colour_table = colour_table->data;
  if (preloaded) request.preloaded = preloaded->tiles;
  if (cache) request.host_cache = cache->tiles;
  if (buffer) {
    const auto& [owner, address, bytes] = *buffer;
    request.buffer = borrow(owner, address);
    request.buffer_bytes = bytes;
  }
  OwnedReader reader(without_gil([&] { return new Reader(std::move(request)); }));
  for (const std::string& message : take_warnings()) {
    if (PyErr_WarnEx(PyExc_RuntimeWarning, message.c_str(), 2) != 0) throw py::error_already_set();
  }
  return reader;
}

// The pixels, the number of their first region, and why each region that failed did. What is not
// the file's fault is raised.
py::object next_with_failures(Reader& reader) {
  const std::optional<Batch> batch =
      without_gil([&] { return reader.next_with_failures(check_signals); });
  if (!batch) return py::none();
  py::dict reasons;
  for (const auto& [region, failure] : batch->failures) {
    if (!is_damage(failure)) std::rethrow_exception(failure);
    try {
      std::rethrow_exception(failure);
    } catch (const ReadError& error) {
      reasons[py::int_(region)] = message_of(error);
    }
  }
  return py::make_tuple(batch->pixels, batch->first_region, reasons);
}

Pixels allocate(std::array<std::int64_t, 4> shape, const std::string& typestr, gpu::Device device) {
  Pixels pixels{
      nullptr, device, shape[0], {shape[2], shape[1]}, int(shape[3]), sample_type_of(typestr)};
  pixels.check_limit();
  pixels.allocate();
  return pixels;
}

// `array` is C-ordered, of shape (count, height, width, channels).
Pixels wrap(py::array array) {
  if (array.ndim() != 4 || !(array.flags() & py::array::c_style)) {
    throw std::invalid_argument("expected a contiguous array of four dimensions");
  }
  return {borrow(array, reinterpret_cast<std::uintptr_t>(array.mutable_data())),
          {},
          array.shape(0),
          {array.shape(2), array.shape(1)},
          int(array.shape(3)),
          sample_type_of(py::str(array.dtype().attr("str")))};
}

Array<std::uint8_t> shrink_picture(std::string_view picture, Size size, Size smaller) {
  if (Rect::of(smaller).empty() || Rect::of(smaller).overlap(Rect::of(size)).size() != smaller ||
      std::int64_t(picture.size()) != 4 * size.area()) {
    throw std::invalid_argument("expected pixels of four bytes, and a size that is no larger");
  }
  Array<std::uint8_t> out(4 * smaller.area());
  const MutableBytes pixels(out.mutable_data(), out.size());
  const Bytes source(reinterpret_cast<const std::uint8_t*>(picture.data()), picture.size());
  without_gil([&] { shrink_as_pillow(source, size, pixels, smaller); });
  return out;
}

}  // namespace

void bind_reading(py::module_& module) {
  py::class_<Pixels>(module, "Pixels")
      .def(py::init(&wrap))
      .def_static("allocate", allocate)
      .def_property_readonly(
          "address",
          [](const Pixels& self) { return reinterpret_cast<std::uintptr_t>(self.data.get()); })
      .def_property_readonly("shape",
                             [](const Pixels& self) {
                               return py::make_tuple(self.count, self.size.height, self.size.width,
                                                     self.channels);
                             })
      .def_property_readonly("typestr", [](const Pixels& self) { return typestr_of(self.type); })
      .def_readonly("device", &Pixels::device)
      .def("copy_to",
           [](const Pixels& self, gpu::Device device) {
             return without_gil([&] { return copy_to(self, device); });
           })
      .def("as_level",
           [](const Pixels& self, const std::string& name) {
             return without_gil([&] { return std::make_shared<Level>(level_of(self, name)); });
           })
      .def("dlpack", export_dlpack, "shape"_a, "is_versioned"_a)
      .def("dlpack_device", dlpack_device);

  py::class_<TileCache>(module, "TileCache").def(py::init([](std::uint64_t bytes) {
    return TileCache{new_host_cache(bytes)};
  }));
  py::class_<Preloaded>(module, "Preloaded");
  module.def("preload", [](std::shared_ptr<Level> level, gpu::Device device) {
    return Preloaded{without_gil([&] { return preload(level, device, check_signals); })};
  });

  py::native_enum<Resampling::Filter>(module, "Filter", "enum.Enum")
      .value("BILINEAR", Resampling::Filter::triangle)
      .value("AREA", Resampling::Filter::area)
      .value("NEAREST", Resampling::Filter::nearest)
      .value("LANCZOS", Resampling::Filter::lanczos)
      .finalize();
  py::class_<Reader, OwnedReader>(module, "Reader")
      .def(py::init(&start_reader), "level"_a, "origins"_a, "size"_a, "device"_a,
           "batch_size"_a = 1, "workers"_a = 0, "prefetch"_a = 2, "buffer"_a = py::none(),
           "jpeg_decoder"_a = "", "step"_a = py::none(), "colour_table"_a = py::none(),
           "preloaded"_a = py::none(), "filter"_a = Resampling::Filter::triangle,
           "cache"_a = py::none())
      .def("next_with_failures", next_with_failures)
      .def("next",
           [](Reader& self) { return without_gil([&] { return self.next(check_signals); }); });

  const auto memory_at = [](std::uintptr_t address) {
    return reinterpret_cast<std::uint8_t*>(address);
  };
  module.def(
      "upload",
      [=](std::uintptr_t to, std::uintptr_t from, std::size_t bytes) {
        upload(gpu::device_of(memory_at(to)), memory_at(to), {memory_at(from), bytes});
      },
      py::call_guard<ReleasedGil>());
  module.def(
      "download",
      [=](std::uintptr_t to, std::uintptr_t from, std::size_t bytes) {
        download(gpu::device_of(memory_at(from)), {memory_at(to), bytes}, memory_at(from));
      },
      py::call_guard<ReleasedGil>());
  module.def("shrink_as_pillow", shrink_picture);
  module.def("decoder_counts", decoder_counts);
  module.def("stop_threads", stop_threads, py::call_guard<ReleasedGil>());
}

}  // namespace cucim::python
