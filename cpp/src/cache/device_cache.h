#pragma once

#include <atomic>
#include <deque>
#include <shared_mutex>
#include <unordered_map>

#include "cache/tile_key.h"
#include "cucim/cache/cache.h"
#include "gpu/context.h"

namespace cucim {

namespace jpeg2000 {
struct Outline;
}
namespace lossless {
struct StreamPlan;
}

// A tile in GPU memory. JPEG is kept compressed, so that a read costs only the blocks that it
// needs. So are preloaded JPEG 2000, and a lossless stream that is much smaller than its pixels.
// The rest is decoded.
struct ResidentTile {
  std::shared_ptr<std::uint8_t> memory;  // whoever holds this may use the tile, evicted or not
  std::size_t bytes = 0;
  std::shared_ptr<const std::vector<std::uint8_t>> jpeg_header = nullptr;
  std::size_t scan_bytes = 0;
  std::shared_ptr<const lossless::StreamPlan> stream_plan = nullptr;
  std::shared_ptr<const jpeg2000::Outline> outline = nullptr;

  bool is_compressed() const { return jpeg_header || stream_plan || outline; }
};

// Tiles that one GPU keeps. Memory is taken in slabs, and the oldest slab is dropped whole.
class DeviceCache {
 public:
  enum class WhenFull { evict, refuse };

  // `expected_bytes` is about what it will come to hold, and sets the size of its slabs.
  DeviceCache(gpu::Context& context, CacheSettings room, std::uint64_t expected_bytes,
              WhenFull when_full);

  gpu::Device device() const { return {context_.ordinal()}; }
  bool is_for_preloading() const { return when_full_ == WhenFull::refuse; }
  std::optional<ResidentTile> find(const TileKey& key);
  bool holds(const TileKey& key);

  // Room for a tile; null if there is none. Fill it, wait for the stream, and then add it.
  std::shared_ptr<std::uint8_t> reserve(std::size_t bytes);
  void add(const TileKey& key, const ResidentTile& tile);
  bool has_refused() const { return has_refused_; }

  void set_room(CacheSettings room);
  std::uint64_t slab_bytes();
  void count_use(bool is_on);
  CacheStatistics statistics();

 private:
  struct Slab {
    std::shared_ptr<std::uint8_t> memory;
    std::size_t capacity, used;
    std::deque<TileKey> tiles;
  };

  bool add_slab(std::size_t least_bytes);
  void drop_oldest_tile(Slab& slab);
  void drop_oldest_slab();

  gpu::Context& context_;
  const std::size_t usual_slab_bytes_;
  const WhenFull when_full_;
  std::shared_mutex mutex_;
  CacheSettings room_;
  std::deque<Slab> slabs_;
  std::unordered_map<TileKey, ResidentTile, TileKey::Hash> tiles_;
  std::size_t slab_bytes_ = 0, tile_bytes_ = 0;
  std::atomic<bool> counts_use_{false}, has_refused_{false};
  std::atomic<std::uint64_t> hits_{0}, misses_{0};
};

}  // namespace cucim
