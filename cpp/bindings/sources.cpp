// Sources of bytes: files, and whatever Python fetches.

#include <pybind11/numpy.h>

#include "bindings.h"
#include "cucim/limits.h"
#include "tiff/values.h"

namespace cucim::python {
namespace {

// Bytes that Python fetches: `read(offset, count)` gives them all, or raises. If they come from a
// server, `remote` is the object that a fetcher knows them by, and that makes fetchers.
class CallbackSource final : public Source {
 public:
  CallbackSource(std::string name, std::uint64_t size, std::string identity, py::function read,
                 py::object remote)
      : name_(std::move(name)),
        identity_(std::move(identity)),
        size_(size),
        read_(share(read)),
        remote_(remote.is_none() ? nullptr : share(remote)) {}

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
    if (bytes.size() != count) throw FetchError(name_ + " gave the wrong number of bytes");
    for (const MutableBytes out : outs) {
      std::ranges::copy(bytes.substr(0, out.size()), out.begin());
      bytes.remove_prefix(out.size());
    }
  }

  std::unique_ptr<Fetcher> make_fetcher() const override;
  const std::shared_ptr<py::object>& remote() const { return remote_; }

 private:
  std::string name_, identity_;
  std::uint64_t size_;
  std::shared_ptr<py::object> read_, remote_;
};

class PythonFetcher final : public Fetcher {
 public:
  explicit PythonFetcher(py::object fetcher) : fetcher_(share(std::move(fetcher))) {}

  void expect(std::span<const Extent> extents) override {
    const HeldGil gil;
    py::list parts;
    for (const Extent& extent : extents) {
      if (remote_of(extent)) parts.append(part_of(extent));
    }
    call_for_tile(fetcher_->attr("expect"), parts);
  }

  std::uint64_t size_of(const Extent& extent) override {
    const HeldGil gil;
    return call_for_tile(fetcher_->attr("size_of"), part_of(extent)).cast<std::uint64_t>();
  }

  void take(const Extent& extent, MutableBytes out) override {
    if (!remote_of(extent)) return extent.source->read(extent.offset, out);
    const HeldGil gil;
    copy_tile(call_for_tile(fetcher_->attr("take"), part_of(extent)), out);
  }

  // It is called as a reader goes, which may be while an exception is on its way.
  void abandon() override {
    if (!Py_IsInitialized()) return;
    const HeldGil gil;
    const py::error_scope pending;
    try {
      call_for_tile(fetcher_->attr("abandon"));
    } catch (const py::error_already_set&) {  // a second Ctrl-C
      PyErr_SetInterrupt();
    }
  }

 private:
  static const py::object* remote_of(const Extent& extent) {
    const auto* source = dynamic_cast<const CallbackSource*>(extent.source.get());
    return source ? source->remote().get() : nullptr;
  }

  static py::tuple part_of(const Extent& extent) {
    return py::make_tuple(*remote_of(extent), extent.offset, extent.count);
  }

  std::shared_ptr<py::object> fetcher_;
};

std::unique_ptr<Fetcher> CallbackSource::make_fetcher() const {
  if (!remote_) return nullptr;
  const HeldGil gil;
  return std::make_unique<PythonFetcher>(call_for_tile(remote_->attr("make_fetcher")));
}

std::shared_ptr<Source> callback_source(std::string name, std::uint64_t size, std::string identity,
                                        py::function read, py::object remote) {
  return std::make_shared<CallbackSource>(std::move(name), size, std::move(identity), read, remote);
}

// Local files as one source. File n starts at byte n * kJoinedPitch.
constexpr std::uint64_t kJoinedPitch = std::uint64_t{1} << 40;

class JoinedFiles final : public Source {
 public:
  explicit JoinedFiles(std::vector<std::shared_ptr<Source>> files) : files_(std::move(files)) {
    for (const auto& file : files_) identity_ += file->identity() + '|';
  }

  std::string name() const override { return files_.at(0)->name(); }
  std::uint64_t size() const override { return files_.size() * kJoinedPitch; }
  std::string identity() const override { return identity_; }
  void read(std::uint64_t offset, MutableBytes out) const override {
    files_.at(offset / kJoinedPitch)->read(offset % kJoinedPitch, out);
  }
  void read_scattered(std::uint64_t offset, std::span<const MutableBytes> outs) const override {
    files_.at(offset / kJoinedPitch)->read_scattered(offset % kJoinedPitch, outs);
  }

 private:
  std::vector<std::shared_ptr<Source>> files_;
  std::string identity_;
};

// As much of the range as there is.
py::bytes read_source(const Source& source, std::uint64_t offset, std::uint64_t count) {
  std::string bytes(std::min(count, source.size() - std::min(offset, source.size())), '\0');
  source.read(offset, {reinterpret_cast<std::uint8_t*>(bytes.data()), bytes.size()});
  return bytes;
}

// The offsets and the lengths of the DICOM items that follow each other from `at` on.
py::tuple dicom_items(const Source& source, std::uint64_t at) {
  constexpr std::uint64_t kItemTag = 0xE000FFFE;
  std::vector<std::int64_t> offsets, lengths;
  for (std::array<std::uint8_t, 8> item; source.holds(at, item.size()); at += lengths.back()) {
    source.read(at, item);
    if (tiff::load(&item[0], 4, /*big_endian=*/false) != kItemTag) break;
    offsets.push_back(at += item.size());
    lengths.push_back(tiff::load(&item[4], 4, /*big_endian=*/false));
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
  return py::make_tuple(py::array(offsets.size(), offsets.data()),
                        py::array(lengths.size(), lengths.data()));
}

}  // namespace

void bind_sources(py::module_& module) {
  using namespace py::literals;
  py::class_<Source, std::shared_ptr<Source>>(module, "Source")
      .def_property_readonly("size", &Source::size)
      .def_property_readonly("identity", &Source::identity)
      .def("read", read_source);
  module.def("dicom_items", dicom_items);
  module.def("open_file", open_file);
  module.def("refer_to_file", refer_to_file);
  module.def("callback_source", callback_source, "name"_a, "size"_a, "identity"_a, "read"_a,
             "remote"_a = py::none());
  module.attr("joined_pitch") = kJoinedPitch;
  module.def("joined_files", [](std::vector<std::shared_ptr<Source>> files) {
    return std::shared_ptr<Source>(new JoinedFiles(std::move(files)));
  });
  module.def("raster_limit", limits::raster_bytes);
  module.def("tile_limit", limits::tile_bytes);
}

}  // namespace cucim::python
