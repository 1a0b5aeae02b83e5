#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cucim/geometry.h"
#include "cucim/io/source.h"

namespace cucim {

// The encoded tiles of one plane, numbered row by row. Any number of threads may use it.
class TileStore {
 public:
  virtual ~TileStore() = default;

  // The same for two stores only if their tiles are: caches are keyed by it. Empty for tiles
  // that may change, and so are never cached.
  virtual std::string identity() const = 0;
  // Zero for a tile that the file leaves out. Throws ReadError for one that cannot be there.
  virtual std::uint64_t byte_count(std::int64_t tile) const = 0;
  virtual void read(std::int64_t tile, MutableBytes out) const = 0;

  // The same, where only the `needed` pixels will be looked at.
  virtual void read_part(std::int64_t tile, Rect /*needed*/, MutableBytes out) const {
    read(tile, out);
  }

  // The same for several tiles, in the order of their numbers. Neighbours may be read together.
  virtual void read_many(std::span<const std::int64_t> tiles,
                         std::span<const MutableBytes> outs) const {
    for (std::size_t i = 0; i < tiles.size(); ++i) read(tiles[i], outs[i]);
  }

  // Where each of these tiles lies; empty for a store that makes its tiles. Throws ReadError.
  virtual std::vector<Extent> extents_of(std::span<const std::int64_t>) const { return {}; }
  // Null unless the tiles' extents are remote.
  virtual std::unique_ptr<Fetcher> make_fetcher() const { return nullptr; }

  // A store that builds its tiles from those of another gives a copy of itself, over what `wrap`
  // makes of the other. The rest give null.
  using Wrap = std::function<std::shared_ptr<const TileStore>(std::shared_ptr<const TileStore>)>;
  virtual std::shared_ptr<const TileStore> rebuilt_over(const Wrap&) const { return nullptr; }

  // Whether the tiles are pixels that were read before, and so count as nobody's decoding.
  virtual bool is_in_memory() const { return false; }

  // A store may remember which tiles have been decoded to their end with no fault.
  virtual bool is_known_sound(std::int64_t) const { return false; }
  virtual void note_sound(std::int64_t) const {}
};

struct ByteRanges {
  std::vector<std::uint64_t> offsets, counts;
};

// Tiles that lie in `source`. `list` runs at the first read, so that huge slides open at once.
// `part` tells this store from others in the same source. If it is empty, the ranges themselves do.
std::shared_ptr<TileStore> tiles_in(std::shared_ptr<const Source> source, std::string part,
                                    std::function<ByteRanges()> list);

}  // namespace cucim
