// The ways in which a format in Python can say where its tiles are.

#include <pybind11/numpy.h>

#include <atomic>
#include <cstring>
#include <map>

#include "bindings.h"

namespace cucim::python {
namespace {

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
    copy_tile(call_for_tile(*read_, tile), out);
  }

 private:
  std::string identity_;
  std::shared_ptr<py::object> byte_count_, read_;
};

// Uncompressed tiles of which Python makes any part: `paint(tile, x, y, width, height)`.
class PaintedTiles final : public TileStore {
 public:
  PaintedTiles(std::string identity, Size tile, std::size_t pixel_bytes, py::function paint)
      : identity_(std::move(identity)),
        tile_(tile),
        pixel_bytes_(pixel_bytes),
        paint_(share(paint)) {}

  std::string identity() const override { return identity_; }
  std::uint64_t byte_count(std::int64_t) const override { return tile_.area() * pixel_bytes_; }
  void read(std::int64_t tile, MutableBytes out) const override {
    read_part(tile, Rect::of(tile_), out);
  }

  void read_part(std::int64_t tile, Rect part, MutableBytes out) const override {
    const HeldGil gil;
    const py::bytes painted = call_for_tile(*paint_, tile, part.x, part.y, part.width, part.height);
    const std::string_view rows = painted;
    const std::size_t row_bytes = part.width * pixel_bytes_;
    if (rows.size() != part.height * row_bytes)
      throw ReadError("it is not of the size that the file says");
    for (std::int64_t y = 0; y < part.height; ++y) {
      std::memcpy(&out[((part.y + y) * tile_.width + part.x) * pixel_bytes_], &rows[y * row_bytes],
                  row_bytes);
    }
  }

 private:
  std::string identity_;
  Size tile_;
  std::size_t pixel_bytes_;
  std::shared_ptr<py::object> paint_;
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
  std::vector<Extent> extents_of(std::span<const std::int64_t> tiles) const override {
    return made().extents_of(tiles);
  }
  std::unique_ptr<Fetcher> make_fetcher() const override {
    try {
      return made().make_fetcher();
    } catch (const ReadError&) {
      return nullptr;  // each tile will say why
    }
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

// Tiles that lie in many sources. Python says where, when they are first wanted: `locate(tiles)`
// gives a dictionary of (source, offset, count) or None, which may hold other tiles too. `root` is
// any source of the same store.
class LocatedTiles final : public TileStore {
 public:
  LocatedTiles(std::string identity, std::size_t count, std::shared_ptr<const Source> root,
               py::function locate)
      : identity_(std::move(identity)),
        root_(std::move(root)),
        locate_(share(locate)),
        buckets_(std::clamp<std::size_t>(count / 4, 1, kMostBuckets)) {}
  ~LocatedTiles() override {
    for (const Entry* entry : buckets_) {
      while (entry) delete std::exchange(entry, entry->next);
    }
  }

  std::string identity() const override { return identity_; }

  std::uint64_t byte_count(std::int64_t tile) const override {
    const auto [source, offset, count] = extent_of(tile);
    if (source && count && !source->holds(offset, *count))
      throw ReadError("the tile lies beyond the end; is the file cut short?");
    return count.value_or(1);  // only a fetcher learns the size of a remote object
  }

  void read(std::int64_t tile, MutableBytes out) const override {
    const Extent extent = extent_of(tile);
    extent.source->read(extent.offset, out);
  }

  void read_many(std::span<const std::int64_t> tiles,
                 std::span<const MutableBytes> outs) const override {
    const std::vector<Extent> extents = extents_of(tiles);
    for (std::size_t first = 0, end = 1; first < extents.size(); first = end++) {
      while (end < extents.size() && extents[end].source == extents[first].source &&
             extents[end].offset == extents[end - 1].offset + outs[end - 1].size()) {
        ++end;
      }
      extents[first].source->read_scattered(extents[first].offset,
                                            outs.subspan(first, end - first));
    }
  }

  std::vector<Extent> extents_of(std::span<const std::int64_t> tiles) const override {
    std::vector<std::int64_t> unknown;
    std::ranges::copy_if(tiles, std::back_inserter(unknown), [&](auto it) { return !find(it); });
    if (!unknown.empty()) locate(unknown);
    std::vector<Extent> extents;
    for (const std::int64_t tile : tiles) extents.push_back(find(tile)->extent);
    return extents;
  }

  std::unique_ptr<Fetcher> make_fetcher() const override { return root_->make_fetcher(); }

  bool is_known_sound(std::int64_t tile) const override {
    return find(tile) && find(tile)->is_sound;
  }
  void note_sound(std::int64_t tile) const override { find(tile)->is_sound = true; }

 private:
  struct Entry {
    std::int64_t tile;
    Extent extent;
    const Entry* next;
    mutable std::atomic<bool> is_sound{false};
  };
  static constexpr std::size_t kMostBuckets = 1 << 14;

  Extent extent_of(std::int64_t tile) const { return extents_of({&tile, 1}).front(); }

  // Lists that only grow at their heads need no lock, which a fork could leave held.
  const Entry* find(std::int64_t tile) const {
    const Entry* entry = buckets_[tile % buckets_.size()];
    while (entry && entry->tile != tile) entry = entry->next;
    return entry;
  }

  void locate(const std::vector<std::int64_t>& tiles) const {
    using Found = std::tuple<std::shared_ptr<Source>, std::uint64_t, std::optional<std::uint64_t>>;
    const HeldGil gil;
    using Places = std::map<std::int64_t, std::optional<Found>>;
    for (const auto& [tile, found] : call_for_tile(*locate_, tiles).cast<Places>()) {
      if (find(tile)) continue;  // the GIL lets only one thread add at a time
      const Extent extent =
          found ? std::apply([](auto... parts) { return Extent{parts...}; }, *found) : Extent{};
      auto& head = buckets_[tile % buckets_.size()];
      head = new Entry{tile, extent, head};
    }
    if (!std::ranges::all_of(tiles, [&](auto it) { return find(it); }))
      throw std::logic_error("a tile was not located");
  }

  std::string identity_;
  std::shared_ptr<const Source> root_;
  std::shared_ptr<py::object> locate_;
  mutable std::vector<std::atomic<const Entry*>> buckets_;
};

using Numbers = py::array_t<std::uint64_t, py::array::c_style | py::array::forcecast>;

std::shared_ptr<TileStore> listed_tiles(std::shared_ptr<Source> source, const Numbers& offsets,
                                        const Numbers& counts) {
  const ByteRanges ranges{{offsets.data(), offsets.data() + offsets.size()},
                          {counts.data(), counts.data() + counts.size()}};
  return tiles_in(std::move(source), "", [ranges] { return ranges; });
}

}  // namespace

void bind_tile_stores(py::module_& module) {
  py::class_<TileStore, std::shared_ptr<TileStore>>(module, "TileStore");
  module.def("listed_tiles", listed_tiles);
  module.def(
      "callback_tiles", [](std::string identity, py::function byte_count, py::function read) {
        return std::shared_ptr<TileStore>(new CallbackTiles(std::move(identity), byte_count, read));
      });
  module.def("painted_tiles",
             [](std::string identity, Size tile, std::size_t pixel_bytes, py::function paint) {
               return std::shared_ptr<TileStore>(
                   new PaintedTiles(std::move(identity), tile, pixel_bytes, paint));
             });
  module.def("later_tiles", [](std::string identity, py::function make) {
    return std::shared_ptr<TileStore>(new LaterTiles(std::move(identity), make));
  });
  module.def("located_tiles", [](std::string identity, std::size_t count,
                                 std::shared_ptr<Source> root, py::function locate) {
    return std::shared_ptr<TileStore>(new LocatedTiles(std::move(identity), count, root, locate));
  });
}

}  // namespace cucim::python
