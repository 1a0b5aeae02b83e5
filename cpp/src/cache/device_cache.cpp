#include "cache/device_cache.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "cucim/error.h"
#include "cucim/geometry.h"

namespace cucim {
namespace {

constexpr std::uint64_t kLeastSlabBytes = 64 << 10, kMostSlabBytes = 64 << 20, kSlabsInCache = 16;
constexpr std::size_t kAlignment = 16;

}  // namespace

DeviceCache::DeviceCache(gpu::Context& context, CacheSettings room, std::uint64_t expected_bytes,
                         WhenFull when_full)
    : context_(context),
      usual_slab_bytes_(std::clamp(std::bit_floor(expected_bytes / kSlabsInCache), kLeastSlabBytes,
                                   kMostSlabBytes)),
      when_full_(when_full),
      room_(room) {}

std::optional<ResidentTile> DeviceCache::find(const TileKey& key) {
  const std::shared_lock lock(mutex_);
  const auto found = tiles_.find(key);
  if (counts_use_) ++(found == tiles_.end() ? misses_ : hits_);
  return found == tiles_.end() ? std::nullopt : std::optional(found->second);
}

bool DeviceCache::holds(const TileKey& key) {
  const std::shared_lock lock(mutex_);
  return tiles_.contains(key);
}

std::shared_ptr<std::uint8_t> DeviceCache::reserve(std::size_t bytes) {
  bytes = round_up(bytes, kAlignment);
  const std::lock_guard lock(mutex_);
  if ((slabs_.empty() || slabs_.back().capacity - slabs_.back().used < bytes) && !add_slab(bytes)) {
    has_refused_ = true;
    return nullptr;
  }
  Slab& slab = slabs_.back();
  return {slab.memory, slab.memory.get() + std::exchange(slab.used, slab.used + bytes)};
}

bool DeviceCache::add_slab(std::size_t least_bytes) {
  const std::size_t capacity = std::max(least_bytes, usual_slab_bytes_);
  if (capacity > room_.bytes) return false;
  while (slab_bytes_ + capacity > room_.bytes) {
    if (when_full_ == WhenFull::refuse) return false;
    drop_oldest_slab();
  }
  try {
    slabs_.push_back({context_.results().allocate(capacity), capacity, 0, {}});
  } catch (const GpuOutOfMemory&) {
    return false;
  }
  slab_bytes_ += capacity;
  return true;
}

void DeviceCache::add(const TileKey& key, const ResidentTile& tile) {
  const std::lock_guard lock(mutex_);
  const auto holds_tile = [&](const Slab& slab) {
    return !slab.memory.owner_before(tile.memory) && !tile.memory.owner_before(slab.memory);
  };
  const auto slab = std::find_if(slabs_.rbegin(), slabs_.rend(), holds_tile);
  if (slab == slabs_.rend() || !tiles_.emplace(key, tile).second) return;
  slab->tiles.push_back(key);
  tile_bytes_ += tile.bytes;
  while (tiles_.size() > room_.tiles) {
    slabs_.front().tiles.empty() ? drop_oldest_slab() : drop_oldest_tile(slabs_.front());
  }
}

void DeviceCache::drop_oldest_tile(Slab& slab) {
  tile_bytes_ -= tiles_.extract(slab.tiles.front()).mapped().bytes;
  slab.tiles.pop_front();
}

void DeviceCache::drop_oldest_slab() {
  while (!slabs_.front().tiles.empty()) drop_oldest_tile(slabs_.front());
  slab_bytes_ -= slabs_.front().capacity;
  slabs_.pop_front();
}

void DeviceCache::set_room(CacheSettings room) {
  const std::lock_guard lock(mutex_);
  room_ = room;
  while (slab_bytes_ > room_.bytes) drop_oldest_slab();
}

std::uint64_t DeviceCache::slab_bytes() {
  const std::shared_lock lock(mutex_);
  return slab_bytes_;
}

void DeviceCache::count_use(bool is_on) {
  counts_use_ = is_on;
  hits_ = misses_ = 0;
}

CacheStatistics DeviceCache::statistics() {
  const std::shared_lock lock(mutex_);
  return {tiles_.size(), tile_bytes_, hits_, misses_};
}

}  // namespace cucim
