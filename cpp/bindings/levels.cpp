// Levels, and the parts that a format in Python builds them from.

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>

#include <map>
#include <numeric>

#include "bindings.h"
#include "cucim/plan/plan.h"

namespace cucim::python {
namespace {

using namespace py::literals;

constexpr std::string_view kKindLetters = "iuf";  // in the order of SampleType::Kind

Plane make_plane(std::shared_ptr<TileStore> tiles, const std::string& typestr, int samples,
                 std::uint16_t compression, Colour colour, Size chroma_block, bool is_bgr,
                 bool has_low_bytes_first) {
  const SampleType type = sample_type_of(typestr);
  Plane plane{{}, std::move(tiles)};
  plane.encoding.is_bgr = is_bgr;
  plane.encoding.has_low_bytes_first = has_low_bytes_first;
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

bool is_placed_alike(const Grid& one, const Grid& other) {
  const Placement *const first = one.placement.get(), *const second = other.placement.get();
  if (first == second || !first || !second) return first == second;
  return first->parts() == second->parts() && first->shifts() == second->shifts();
}

std::shared_ptr<Level> join_channels(const std::vector<std::shared_ptr<Level>>& parts) {
  Level level = *parts.at(0);
  for (const auto& part : std::span(parts).subspan(1)) {
    if (part->grid.image != level.grid.image || part->grid.tile != level.grid.tile ||
        !is_placed_alike(part->grid, level.grid)) {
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

std::shared_ptr<Level> with_alpha(Level level) {
  level.channels.push_back({level.channels.back().plane, Channel::kOpaque});
  return finished(std::move(level));
}

std::shared_ptr<Level> cropped(Level level, Size size) {
  level.grid.crop = size;
  return finished(std::move(level));
}

std::shared_ptr<Level> on_canvas(const std::vector<std::pair<Level, Size>>& images, Size canvas) {
  std::vector<PlacedLevel> placed;
  for (const auto& [level, at] : images) placed.push_back({level, {at.width, at.height}});
  return std::make_shared<Level>(mosaic(placed, canvas));
}

using Reals = py::array_t<double, py::array::c_style | py::array::forcecast>;

// `positions` has shape (rows, columns, 2).
std::shared_ptr<Mesh> make_mesh(const Reals& positions) {
  const auto* first = reinterpret_cast<const Exact*>(positions.data());
  return std::make_shared<Mesh>(Size{positions.shape(1), positions.shape(0)},
                                std::vector(first, first + positions.size() / 2));
}

std::shared_ptr<Level> warped(Level level, Size size, std::shared_ptr<Mesh> mesh, double spacing,
                              double downsample, double step, bool blends) {
  constexpr double kLeast = 1e-6;
  if (level.warp)
    throw std::invalid_argument("a warped slide cannot be warped again; write it first");
  if (!(spacing > kLeast && downsample > kLeast && step >= 1)) {
    throw std::invalid_argument("a warp's scales must be positive");
  }
  level.warp = {size, std::move(mesh), spacing, downsample, step, blends};
  return finished(std::move(level));
}

// `pieces` has a row for each, with the fields of a TilePiece.
std::shared_ptr<Level> place_pieces(const Level& level, const Reals& pieces, Size canvas) {
  const std::span rows(reinterpret_cast<const TilePiece*>(pieces.data()),
                       pieces.nbytes() / sizeof(TilePiece));
  return std::make_shared<Level>(placed(level, rows, canvas));
}

std::shared_ptr<Level> with_tile_sizes(Level level, std::vector<Size> sizes) {
  for (const Size size : sizes) {
    if (Rect::of(size).empty() || Rect::of(size).overlap(Rect::of(level.grid.tile)).size() != size)
      throw FormatError(level.name + ": a tile does not fit its cell");
  }
  level.grid.tile_sizes = std::make_shared<std::vector<Size>>(std::move(sizes));
  return finished(std::move(level));
}

// A number for each tile, which two share only if they have the very same bytes, or none.
py::array_t<std::int32_t> tile_kinds(const Level& level) {
  constexpr std::int64_t kTilesAtOnce = 4096;
  py::array_t<std::int32_t> kinds(level.grid.count());
  std::int32_t* const kind = kinds.mutable_data();
  std::map<std::vector<std::uint64_t>, std::int32_t> first_of_kind;
  for (std::int64_t first = 0; first < level.grid.count(); first += kTilesAtOnce) {
    std::vector<std::int64_t> tiles(std::min(kTilesAtOnce, level.grid.count() - first));
    std::iota(tiles.begin(), tiles.end(), first);
    std::vector<std::vector<std::uint64_t>> keys(tiles.size());
    for (const Plane& plane : level.planes) {
      const std::vector<Extent> extents = plane.tiles->extents_of(tiles);
      for (std::size_t i = 0; i < tiles.size(); ++i) {
        if (extents.empty()) {
          keys[i].push_back(tiles[i]);
        } else {
          const auto& [source, offset, count] = extents[i];
          keys[i].insert(keys[i].end(), {std::uintptr_t(source.get()), offset, count.value_or(0)});
        }
      }
    }
    for (std::size_t i = 0; i < tiles.size(); ++i)
      kind[tiles[i]] = first_of_kind.emplace(std::move(keys[i]), tiles[i]).first->second;
  }
  return kinds;
}

// The rectangles of a region, as (x, y, width, height), that no stored tile covers.
std::vector<std::array<int, 4>> gaps_in(const Level& level, Size corner, Size size) {
  if (level.warp) return {};
  const Point origin{corner.width, corner.height};
  const Plan plan = plan_reads(level.grid, {&origin, 1}, size);
  std::vector<std::array<int, 4>> gaps;
  for (const TileUse& tile : plan.tiles) {
    if (tile.index != TileUse::kOutside && level.planes.front().tiles->byte_count(tile.index))
      continue;
    for (const Copy& copy : plan.copies_of(tile))
      gaps.push_back({copy.region_x, copy.region_y, copy.width, copy.height});
  }
  return gaps;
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
  py::native_enum<Colour>(module, "Colour", "enum.Enum")
      .value("AS_STORED", Colour::as_stored)
      .value("INVERTED", Colour::inverted)
      .value("YCBCR", Colour::ycbcr)
      .finalize();
  py::class_<Plane>(module, "Plane")
      .def(py::init(&make_plane), "tiles"_a, "typestr"_a, "samples"_a, "compression"_a = 1,
           "colour"_a = Colour::as_stored, "chroma_block"_a = Size{1, 1}, "is_bgr"_a = false,
           "has_low_bytes_first"_a = false);

  py::class_<Mesh, std::shared_ptr<Mesh>>(module, "Mesh").def(py::init(&make_mesh));
  py::class_<Level, std::shared_ptr<Level>>(module, "Level")
      .def(py::init(&make_level), "name"_a, "size"_a, "tile_size"_a, "fill"_a, "planes"_a)
      .def_static("join_channels", join_channels)
      .def("with_channels", with_channels)
      .def("with_alpha", with_alpha)
      .def("cropped", cropped)
      .def_static("on_canvas", on_canvas)
      .def("warped", warped)
      .def_property_readonly("is_warped", [](const Level& self) { return bool(self.warp); })
      .def("placed", place_pieces)
      .def("with_tile_sizes", with_tile_sizes)
      .def("tile_kinds", tile_kinds)
      .def("gaps_in", gaps_in)
      .def_readonly("fill", &Level::fill)
      .def_readonly("intervals_in_tile", &Level::intervals_in_tile)
      .def_property_readonly("is_mosaic",
                             [](const Level& self) { return bool(self.grid.placement); })
      .def_property_readonly("is_blended",
                             [](const Level& self) {
                               return self.grid.placement && self.grid.placement->is_blended();
                             })
      .def_property_readonly(
          "is_jpeg2000",
          [](const Level& self) { return self.planes.front().encoding.is_jpeg2000(); })
      .def_property_readonly("is_jpeg_of_any_kind",
                             [](const Level& self) {
                               const Encoding& encoding = self.planes.front().encoding;
                               return encoding.compression == Compression::jpeg ||
                                      encoding.is_jpeg2000();
                             })
      .def_property_readonly("stored_size", [](const Level& self) { return self.grid.image; })
      .def_property_readonly("decoded_size", [](const Level& self) { return self.grid.tile; })
      .def_property_readonly("size", &Level::size)
      .def_property_readonly(
          "tile_size", [](const Level& self) { return self.striped ? Size{} : self.grid.tile; })
      .def_property_readonly("plane_count", [](const Level& self) { return self.planes.size(); })
      .def_property_readonly("channel_count",
                             [](const Level& self) { return self.channels.size(); })
      .def_property_readonly("stored_channel_count",
                             [](const Level& self) { return self.stored_channels().size(); })
      .def_property_readonly("typestr",
                             [](const Level& self) { return typestr_of(self.sample_type()); });
}

}  // namespace cucim::python
