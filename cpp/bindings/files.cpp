// Sources and TIFF directories.

#include "bindings.h"
#include "cucim/limits.h"
#include "cucim/slide/slide.h"

namespace cucim::python {
namespace {

using tiff::Directory, tiff::Tag;

// Bytes that Python fetches: `read(offset, count)` gives them all, or raises.
class CallbackSource final : public Source {
 public:
  CallbackSource(std::string name, std::uint64_t size, std::string identity, py::function read)
      : name_(std::move(name)), identity_(std::move(identity)), size_(size), read_(share(read)) {}

  std::string name() const override { return name_; }
  std::uint64_t size() const override { return size_; }
  std::string identity() const override { return identity_; }

  void read(std::uint64_t offset, MutableBytes out) const override {
    read_scattered(offset, {&out, 1});
  }

  void read_scattered(std::uint64_t offset, std::span<const MutableBytes> outs) const override {
    std::uint64_t count = 0;
    for (const MutableBytes out : outs) count += out.size();
    if (count == 0) return;
    if (!holds(offset, count)) throw ReadError(name_ + " ends too soon; is it cut short?");
    const HeldGil gil;
    const py::bytes fetched = call_for_tile(*read_, offset, count);
    std::string_view bytes = fetched;
    if (bytes.size() != count) throw ReadError(name_ + " gave the wrong number of bytes");
    for (const MutableBytes out : outs) {
      std::ranges::copy(bytes.substr(0, out.size()), out.begin());
      bytes.remove_prefix(out.size());
    }
  }

 private:
  std::string name_, identity_;
  std::uint64_t size_;
  std::shared_ptr<py::object> read_;
};

std::shared_ptr<Source> callback_source(std::string name, std::uint64_t size, std::string identity,
                                        py::function read) {
  return std::make_shared<CallbackSource>(std::move(name), size, std::move(identity), read);
}

// As much of the range as there is.
py::bytes read_source(const Source& source, std::uint64_t offset, std::uint64_t count) {
  std::string bytes(std::min(count, source.size() - std::min(offset, source.size())), '\0');
  source.read(offset, {reinterpret_cast<std::uint8_t*>(bytes.data()), bytes.size()});
  return bytes;
}

py::bytes tag_bytes(const Directory& directory, std::uint16_t tag) {
  const std::vector<std::uint8_t> bytes = directory.bytes(Tag(tag));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

void bind_files(py::module_& module) {
  py::class_<Source, std::shared_ptr<Source>>(module, "Source")
      .def_property_readonly("size", &Source::size)
      .def_property_readonly("identity", &Source::identity)
      .def("read", read_source);
  module.def("open_file", open_file);
  module.def("callback_source", callback_source);
  module.def("raster_limit", limits::raster_bytes);

  py::class_<Directory>(module, "Directory")
      .def("__contains__",
           [](const Directory& self, std::uint16_t tag) { return self.has(Tag(tag)); })
      .def("integer",
           [](const Directory& self, std::uint16_t tag) { return self.integer(Tag(tag)); })
      .def("real", [](const Directory& self, std::uint16_t tag) { return self.real(Tag(tag)); })
      .def("text",
           [](const Directory& self, std::uint16_t tag) { return py::bytes(self.text(Tag(tag))); })
      .def("content", tag_bytes)
      .def("describe", describe)
      .def("describe_by_restart_intervals", describe_by_restart_intervals);

  py::class_<SlideLayout>(module, "SlideLayout")
      .def_readonly("format", &SlideLayout::format)
      .def_readonly("fill", &SlideLayout::fill)
      .def_readonly("levels", &SlideLayout::levels)
      .def_readonly("associated_images", &SlideLayout::associated_images);

  py::class_<tiff::File>(module, "TiffFile")
      .def(py::init<std::shared_ptr<Source>>())
      .def_static("recognises", &tiff::File::recognises)
      .def("directories", &tiff::File::directories, py::return_value_policy::copy)
      .def("sub_directories", &tiff::File::sub_directories)
      .def("find_layout", find_layout);
}

}  // namespace cucim::python
