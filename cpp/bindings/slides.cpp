// Sources, TIFF directories and levels.

#include "bindings.h"
#include "cucim/slide/slide.h"

namespace cucim::python {
namespace {

constexpr std::string_view kKindLetters = "iuf";  // in the order of SampleType::Kind

void bind_tiff(py::module_& module) {
  using tiff::Directory, tiff::Tag;
  py::class_<Directory>(module, "Directory")
      .def("__contains__",
           [](const Directory& self, std::uint16_t tag) { return self.has(Tag(tag)); })
      .def("integer",
           [](const Directory& self, std::uint16_t tag) { return self.integer(Tag(tag)); })
      .def("real", [](const Directory& self, std::uint16_t tag) { return self.real(Tag(tag)); })
      .def("text",
           [](const Directory& self, std::uint16_t tag) { return py::bytes(self.text(Tag(tag))); })
      .def("describe", [](const Directory& self, const std::string& label, std::uint8_t fill) {
        return std::make_shared<Level>(describe(self, label, fill));
      });

  py::class_<SlideLayout>(module, "SlideLayout")
      .def_readonly("format", &SlideLayout::format)
      .def_readonly("fill", &SlideLayout::fill)
      .def_readonly("levels", &SlideLayout::levels)
      .def_readonly("associated_images", &SlideLayout::associated_images);

  py::class_<tiff::File>(module, "TiffFile")
      .def(py::init<std::shared_ptr<Source>>())
      .def_static("recognises", &tiff::File::recognises)
      .def("find_layout", find_layout);
}

}  // namespace

std::string typestr_of(SampleType type) {
  return {type.bytes == 1 ? '|' : '<', kKindLetters[int(type.kind)], char('0' + type.bytes)};
}

SampleType sample_type_of(const std::string& typestr) {
  for (const int bytes : {1, 2, 4, 8}) {
    for (std::size_t kind = 0; kind < kKindLetters.size(); ++kind) {
      const SampleType type{SampleType::Kind(kind), bytes};
      if (typestr_of(type) == typestr) return type;
    }
  }
  throw std::invalid_argument("samples of type " + typestr + " are not supported");
}

void bind_slides(py::module_& module) {
  py::class_<Source, std::shared_ptr<Source>>(module, "Source");
  module.def("open_file", open_file);

  py::class_<Level, std::shared_ptr<Level>>(module, "Level")
      .def_property_readonly("size", [](const Level& self) { return self.grid.image; })
      .def_property_readonly(
          "tile_size", [](const Level& self) { return self.striped ? Size{} : self.grid.tile; })
      .def_property_readonly("channel_count",
                             [](const Level& self) { return self.channels.size(); })
      .def_property_readonly("typestr",
                             [](const Level& self) { return typestr_of(self.sample_type()); });

  bind_tiff(module);
}

}  // namespace cucim::python
