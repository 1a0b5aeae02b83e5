// TIFF directories.

#include "bindings.h"
#include "cucim/slide/slide.h"

namespace cucim::python {
namespace {

using namespace py::literals;
using tiff::Directory, tiff::Tag;

py::bytes tag_bytes(const Directory& directory, std::uint16_t tag) {
  const std::vector<std::uint8_t> bytes = directory.bytes(Tag(tag));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Level describe_directory(const Directory& directory, const std::string& label, std::uint8_t fill,
                         std::int64_t slice, bool ignores_palette, bool has_rgb_under_33003) {
  return describe(directory, label, fill, {slice, ignores_palette, has_rgb_under_33003});
}

}  // namespace

void bind_tiff(py::module_& module) {
  py::class_<Directory>(module, "Directory")
      .def("__contains__",
           [](const Directory& self, std::uint16_t tag) { return self.has(Tag(tag)); })
      .def("integer",
           [](const Directory& self, std::uint16_t tag) { return self.integer(Tag(tag)); })
      .def("integers",
           [](const Directory& self, std::uint16_t tag) { return self.integers(Tag(tag)); })
      .def("real", [](const Directory& self, std::uint16_t tag) { return self.real(Tag(tag)); })
      .def("text",
           [](const Directory& self, std::uint16_t tag) { return py::bytes(self.text(Tag(tag))); })
      .def("content", tag_bytes)
      .def_property_readonly("offset", &Directory::offset)
      .def("describe", describe_directory, "label"_a, "fill"_a, py::kw_only(), "slice"_a = 0,
           "ignores_palette"_a = false, "has_rgb_under_33003"_a = false)
      .def("describe_by_restart_intervals", describe_by_restart_intervals);

  py::class_<SlideLayout>(module, "SlideLayout")
      .def_readonly("format", &SlideLayout::format)
      .def_readonly("fill", &SlideLayout::fill)
      .def_readonly("levels", &SlideLayout::levels)
      .def_readonly("planes", &SlideLayout::planes)
      .def_readonly("associated_images", &SlideLayout::associated_images);

  py::class_<tiff::File>(module, "TiffFile")
      .def(py::init<std::shared_ptr<Source>>())
      .def_static("recognises", &tiff::File::recognises)
      .def("directories", &tiff::File::directories, py::return_value_policy::copy)
      .def("sub_directories", &tiff::File::sub_directories)
      .def("find_layouts", find_layouts);
}

}  // namespace cucim::python
