// cucim._native: the core, for the Python layer alone. Nothing here is public.

#include "bindings.h"
#include "cucim/read/reader.h"

namespace cucim::python {
namespace {

void raise(PyObject* type, const std::exception& error) {
  PyErr_SetObject(type, message_of(error).ptr());
}

void translate(std::exception_ptr failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const FormatError& error) {
    raise(PyExc_ValueError, error);
  } catch (const FetchError& error) {
    raise(fetch_error_type, error);
  } catch (const ReadError& error) {
    raise(PyExc_RuntimeError, error);
  } catch (const GpuOutOfMemory& error) {
    raise(PyExc_MemoryError, error);
  }
}

void bind_gpu(py::module_& module) {
  py::class_<gpu::Machine>(module, "Machine")
      .def_property_readonly("vendor",
                             [](const gpu::Machine& machine) {
                               return machine.vendor == gpu::Vendor::amd ? "amd" : "nvidia";
                             })
      .def_readonly("runtime_version", &gpu::Machine::runtime_version)
      .def_readonly("runtime_library", &gpu::Machine::runtime_library)
      .def_readonly("compiler_version", &gpu::Machine::compiler_version)
      .def_readonly("compiler_library", &gpu::Machine::compiler_library)
      .def_readonly("device_names", &gpu::Machine::device_names);
  module.def("set_package_folders", gpu::set_package_folders);
  module.def("describe_machine", [] { return without_gil(gpu::describe_machine); });
  module.def("current_device", [] { return without_gil(gpu::current_device); });
  module.def("device_of", [](std::uintptr_t address) {
    return gpu::device_of(reinterpret_cast<void*>(address));
  });
  module.def("is_on_gpu", [](std::uintptr_t address) {
    return gpu::is_on_gpu(reinterpret_cast<void*>(address));
  });
  module.def("set_tracing", set_tracing);
  module.def("test_jpeg_decoder", test_jpeg_decoder, py::call_guard<ReleasedGil>());
  module.def("automatic_jpeg_choice", [](gpu::Device device) {
    const auto [decoder, speeds] = without_gil([&] { return automatic_jpeg_choice(device); });
    std::map<std::string, std::int64_t> named;
    if (speeds) named = {{"rocjpeg", speeds->rocjpeg}, {"kernels", speeds->kernels}};
    return std::pair(decoder, named);
  });
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::register_local_exception_translator(translate);
  fetch_error_type = PyErr_NewException("cucim._native.FetchError", PyExc_RuntimeError, nullptr);
  module.attr("FetchError") = py::handle(fetch_error_type);
  module.attr("version") = CUCIM_VERSION;
  module.attr("git_commit") = CUCIM_GIT_COMMIT;
  bind_sources(module);
  bind_tile_stores(module);
  bind_levels(module);
  bind_tiff(module);
  bind_caches(module);
  bind_reading(module);
  bind_codecs(module);
  bind_writing(module);
  bind_gpu(module);
}

}  // namespace cucim::python
