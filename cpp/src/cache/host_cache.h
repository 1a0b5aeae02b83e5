#pragma once

#include <memory>

#include "cache/tile_key.h"
#include "cucim/cache/cache.h"

namespace cucim {

// Decoded tiles, first in and first out. All its state is in one mapping that holds no pointers,
// so forked processes can share it.
class HostCache {
 public:
  static constexpr std::size_t kAll = std::size_t{1} << 62;

  explicit HostCache(const CacheSettings& settings);
  HostCache(const HostCache&) = delete;
  ~HostCache();

  // Copies the tile's bytes from `first` on to `out`, if it is here. Of each `period`
  // bytes, only the first `run` are copied.
  bool fetch(const TileKey& key, std::size_t first, MutableBytes out, std::size_t run = kAll,
             std::size_t period = kAll);
  bool holds(const TileKey& key);
  void store(const TileKey& key, Bytes tile);

  // Takes over the tiles and the counts of a cache that is no larger.
  void inherit(HostCache& smaller);
  void count_use(bool is_on);
  CacheStatistics statistics();

 private:
  struct Header;
  struct Entry;
  class Lock;

  std::uint32_t* link_to(const TileKey& key);
  void drop_oldest();
  void clear();

  const CacheSettings settings_;
  std::size_t mapped_bytes_;
  Header* header_;
  Entry* entries_;          // a ring
  std::uint32_t* buckets_;  // an entry's index plus one, or zero
  std::uint8_t* bytes_;     // a ring
};

}  // namespace cucim
