// Readers and the pixels that they give.

#include <pybind11/numpy.h>

#include "bindings.h"
#include "cucim/read/reader.h"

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
    const py::gil_scoped_release released;
    delete reader;
  }
};
using OwnedReader = std::unique_ptr<Reader, DeleteReader>;

void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

OwnedReader start_reader(std::shared_ptr<Level> level,
                         const py::array_t<std::int64_t, py::array::c_style>& origins, Size size,
                         gpu::Device device, std::size_t batch_size, int workers, int prefetch,
                         const std::optional<Borrowed>& buffer, std::string jpeg_decoder) {
  const auto* first = reinterpret_cast<const Point*>(origins.data());
  ReadRequest request{std::move(level),
                      {first, first + origins.size() / 2},
                      size,
                      device,
                      batch_size,
                      workers,
                      prefetch,
                      nullptr,
                      0,
                      std::move(jpeg_decoder)};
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

}  // namespace

void bind_reading(py::module_& module) {
  py::class_<Pixels>(module, "Pixels")
      .def(py::init(&wrap))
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
      .def("dlpack", export_dlpack, "as_batch"_a, "is_versioned"_a)
      .def("dlpack_device", dlpack_device);

  py::class_<Reader, OwnedReader>(module, "Reader")
      .def(py::init(&start_reader), "level"_a, "origins"_a, "size"_a, "device"_a,
           "batch_size"_a = 1, "workers"_a = 0, "prefetch"_a = 2, "buffer"_a = py::none(),
           "jpeg_decoder"_a = "")
      .def("next",
           [](Reader& self) { return without_gil([&] { return self.next(check_signals); }); });

  module.def("decoder_counts", decoder_counts);
  module.def("stop_threads", stop_threads, py::call_guard<py::gil_scoped_release>());
}

}  // namespace cucim::python
