// Levels, and the parts that a format in Python builds them from.

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>

#include <atomic>

#include "bindings.h"

namespace cucim::python {
namespace {

using namespace py::literals;

constexpr std::string_view kKindLetters = "iuf";  // in the order of SampleType::Kind

// Tiles that Python makes: `read(tile)` gives `byte_count(tile)` bytes.
class CallbackTiles final : public TileStore {
 public:
  CallbackTiles(std::string identity, py::function byte_count, py::function read)
      : identity_(std::move(identity)), byte_count_(share(byte_count)), read_(share(read)) {}

  std::string identity() const override { return identity_; }

  std::uint64_t byte_count(std::int64_t tile) const override {
    const HeldGil gil;
    return call_for_tile(*byte_count_, tile).cast<std::uint64_t>();
  }

  void read(std::int64_t tile, MutableBytes out) const override {
    const HeldGil gil;
    const py::bytes made = call_for_tile(*read_, tile);
    const std::string_view bytes = made;
    if (bytes.size() != out.size()) throw ReadError("it is not of the size that the file says");
    std::ranges::copy(bytes, out.begin());
  }

 private:
  std::string identity_;
  std::shared_ptr<py::object> byte_count_, read_;
};

// A store that Python makes at the first read, because that takes long.
class LaterTiles final : public TileStore {
 public:
  LaterTiles(std::string identity, py::function make)
      : identity_(std::move(identity)), make_(share(make)) {}

  std::string identity() const override { return identity_; }
  std::uint64_t byte_count(std::int64_t tile) const override { return made().byte_count(tile); }
  void read(std::int64_t tile, MutableBytes out) const override { made().read(tile, out); }
  void read_many(std::span<const std::int64_t> tiles,
                 std::span<const MutableBytes> outs) const override {
    made().read_many(tiles, outs);
  }
  bool is_known_sound(std::int64_t tile) const override { return made().is_known_sound(tile); }
  void note_sound(std::int64_t tile) const override { made().note_sound(tile); }

 private:
  const TileStore& made() const {
    if (!is_made_) {
      const HeldGil gil;
      auto store = call_for_tile(*make_).cast<std::shared_ptr<TileStore>>();
      if (!made_) made_ = std::move(store);  // the GIL lets only one thread's be kept
      is_made_ = true;
    }
    return *made_;
  }

  std::string identity_;
  std::shared_ptr<py::object> make_;
  mutable std::shared_ptr<TileStore> made_;
  mutable std::atomic<bool> is_made_{false};
};

using Numbers = py::array_t<std::uint64_t, py::array::c_style | py::array::forcecast>;

std::shared_ptr<TileStore> listed_tiles(std::shared_ptr<Source> source, const Numbers& offsets,
                                        const Numbers& counts) {
  const ByteRanges ranges{{offsets.data(), offsets.data() + offsets.size()},
                          {counts.data(), counts.data() + counts.size()}};
  return tiles_in(std::move(source), "", [ranges] { return ranges; });
}

Plane make_plane(std::shared_ptr<TileStore> tiles, const std::string& typestr, int samples,
                 std::uint16_t compression, Colour colour, Size chroma_block) {
  const SampleType type = sample_type_of(typestr);
  Plane plane{{}, std::move(tiles)};
  plane.encoding.compression = Compression(compression);
  plane.encoding.colour = colour;
  plane.encoding.samples = samples;
  plane.encoding.bits = 8 * type.bytes;
  plane.encoding.kind = type.kind;
  plane.encoding.chroma_block = chroma_block;
  return plane;
}

std::shared_ptr<Level> finished(Level level) {
  level.check();
  return std::make_shared<Level>(std::move(level));
}

std::shared_ptr<Level> make_level(std::string name, Size size, Size tile, std::uint8_t fill,
                                  std::vector<Plane> planes) {
  if (planes.empty()) throw FormatError(name + ": there are no channels");
  Level level{std::move(name), {size, tile}, /*striped=*/false, fill, std::move(planes), {}};
  level.channels = level.default_channels();
  return finished(std::move(level));
}

std::shared_ptr<Level> join_channels(const std::vector<std::shared_ptr<Level>>& parts) {
  Level level = *parts.at(0);
  for (const auto& part : std::span(parts).subspan(1)) {
    if (part->grid.image != level.grid.image || part->grid.tile != level.grid.tile) {
      throw FormatError(level.name + ": the channels differ in size or in tiling");
    }
    level.planes.insert(level.planes.end(), part->planes.begin(), part->planes.end());
  }
  level.channels = level.default_channels();
  return finished(std::move(level));
}

std::shared_ptr<Level> with_channels(Level level, const std::vector<std::size_t>& chosen) {
  const std::vector<Channel> stored = level.stored_channels();
  level.channels.clear();
  for (const std::size_t index : chosen) level.channels.push_back(stored.at(index));
  return finished(std::move(level));
}

std::shared_ptr<Level> cropped(Level level, Size size) {
  level.grid.crop = size;
  return finished(std::move(level));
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

void bind_levels(py::module_& module) {
  py::class_<TileStore, std::shared_ptr<TileStore>>(module, "TileStore");
  module.def("listed_tiles", listed_tiles);
  module.def(
      "callback_tiles", [](std::string identity, py::function byte_count, py::function read) {
        return std::shared_ptr<TileStore>(new CallbackTiles(std::move(identity), byte_count, read));
      });

  module.def("later_tiles", [](std::string identity, py::function make) {
    return std::shared_ptr<TileStore>(new LaterTiles(std::move(identity), make));
  });

  py::native_enum<Colour>(module, "Colour", "enum.Enum")
      .value("PLAIN", Colour::as_stored)
      .value("INVERTED", Colour::inverted)
      .value("YCBCR", Colour::ycbcr)
      .finalize();
  py::class_<Plane>(module, "Plane")
      .def(py::init(&make_plane), "tiles"_a, "typestr"_a, "samples"_a, "compression"_a = 1,
           "colour"_a = Colour::as_stored, "chroma_block"_a = Size{1, 1});

  py::class_<Level, std::shared_ptr<Level>>(module, "Level")
      .def(py::init(&make_level), "name"_a, "size"_a, "tile_size"_a, "fill"_a, "planes"_a)
      .def_static("join_channels", join_channels)
      .def("with_channels", with_channels)
      .def("cropped", cropped)
      .def_property_readonly("size", &Level::size)
      .def_property_readonly(
          "tile_size", [](const Level& self) { return self.striped ? Size{} : self.grid.tile; })
      .def_property_readonly("channel_count",
                             [](const Level& self) { return self.channels.size(); })
      .def_property_readonly("stored_channel_count",
                             [](const Level& self) { return self.stored_channels().size(); })
      .def_property_readonly("typestr",
                             [](const Level& self) { return typestr_of(self.sample_type()); });
}

}  // namespace cucim::python
