#include "cache/caches.h"

#include <pthread.h>

#include <map>

namespace cucim {
namespace {

constexpr std::uint64_t kMostTiles = 1 << 30, kMostBytes = std::uint64_t{1} << 46;
constexpr std::uint64_t kSmallTileBytes = 2048;

struct Registry {
  std::mutex mutex;
  CacheSettings host_settings, gpu_settings;
  bool host_counts_use = false, gpu_counts_use = false;
  std::shared_ptr<HostCache> host;
  std::map<int, std::shared_ptr<DeviceCache>> gpus;
  std::vector<std::weak_ptr<DeviceCache>> preloaded;

  HostCache* host_cache() {
    if (!host && is_on(host_settings)) {
      host = std::make_shared<HostCache>(host_settings);
      host->count_use(host_counts_use);
    }
    return host.get();
  }

  std::vector<std::shared_ptr<DeviceCache>> live_preloaded() {
    std::erase_if(preloaded, [](const auto& tiles) { return tiles.expired(); });
    std::vector<std::shared_ptr<DeviceCache>> live;
    for (const auto& tiles : preloaded) {
      if (auto held = tiles.lock()) live.push_back(std::move(held));
    }
    return live;
  }

  std::vector<std::shared_ptr<DeviceCache>> all_on_gpus() {
    auto all = live_preloaded();
    for (const auto& [ordinal, cache] : gpus) all.push_back(cache);
    return all;
  }

  CacheSettings room_on(int ordinal) {
    CacheSettings room = gpu_settings;
    for (const auto& tiles : live_preloaded()) {
      if (tiles->device().ordinal == ordinal)
        room.bytes -= std::min(room.bytes, tiles->slab_bytes());
    }
    return room;
  }

  static bool is_on(const CacheSettings& settings) {
    return settings.kind != CacheKind::none && settings.bytes > 0 && settings.tiles > 0;
  }

  // A private cache's lock may have been held by a thread that the child does not have.
  void forget_after_fork() {
    if (host_settings.kind == CacheKind::per_process) host.reset();
    gpus.clear();
    preloaded.clear();
  }
};

Registry& registry() {
  static Registry& instance = *[] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] {
                     registry().forget_after_fork();
                     registry().mutex.unlock();
                   });
    return new Registry;
  }();
  return instance;
}

void check(const CacheSettings& settings) {
  if (settings.tiles > kMostTiles || settings.bytes > kMostBytes) {
    throw std::invalid_argument("a cache may hold at most 2^30 tiles and 64 TiB");
  }
}

}  // namespace

void replace_caches(const CacheSettings& settings) {
  check(settings);
  // Made now, so that a failure changes nothing and processes forked later share it.
  auto host = Registry::is_on(settings) ? std::make_shared<HostCache>(settings) : nullptr;
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  all.host_settings = all.gpu_settings = settings;
  all.host_counts_use = all.gpu_counts_use = false;
  all.host = std::move(host);
  all.gpus.clear();
}

std::shared_ptr<HostCache> new_host_cache(std::uint64_t bytes) {
  const CacheSettings settings{CacheKind::per_process, bytes, bytes / kSmallTileBytes + 1};
  check(settings);
  return Registry::is_on(settings) ? std::make_shared<HostCache>(settings) : nullptr;
}

void grow_cache(bool on_gpu, std::uint64_t bytes, std::uint64_t tiles) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  CacheSettings& settings = on_gpu ? all.gpu_settings : all.host_settings;
  const CacheSettings grown{settings.kind, std::max(bytes, settings.bytes),
                            std::max(tiles, settings.tiles)};
  check(grown);
  if (!on_gpu && all.host && (grown.bytes > settings.bytes || grown.tiles > settings.tiles)) {
    auto larger = std::make_shared<HostCache>(grown);
    larger->inherit(*all.host);
    all.host = std::move(larger);
  }
  settings = grown;
  all.host_cache();
}

void count_cache_use(bool on_gpu, bool is_on) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  (on_gpu ? all.gpu_counts_use : all.host_counts_use) = is_on;
  if (!on_gpu && all.host) all.host->count_use(is_on);
  if (!on_gpu) return;
  for (const auto& cache : all.all_on_gpus()) cache->count_use(is_on);
}

CacheStatistics cache_statistics(bool on_gpu) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  if (!on_gpu) return all.host ? all.host->statistics() : CacheStatistics{};
  CacheStatistics sum;
  for (const auto& cache : all.all_on_gpus()) {
    const auto [tiles, bytes, hits, misses] = cache->statistics();
    sum = {sum.tiles + tiles, sum.bytes + bytes, sum.hits + hits, sum.misses + misses};
  }
  return sum;
}

Caches caches_for(gpu::Device device) {
  gpu::Context* const context = device.is_gpu() ? &gpu::Context::of(device) : nullptr;
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  all.host_cache();
  if (!context || !Registry::is_on(all.gpu_settings)) return {all.host, nullptr};
  const CacheSettings room = all.room_on(device.ordinal);
  std::shared_ptr<DeviceCache>& cache = all.gpus[device.ordinal];
  if (!cache) {
    cache = std::make_shared<DeviceCache>(*context, room, all.gpu_settings.bytes,
                                          DeviceCache::WhenFull::evict);
    cache->count_use(all.gpu_counts_use);
  }
  cache->set_room(room);
  return {all.host, cache};
}

std::uint64_t room_for_preloading(gpu::Device device) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  return all.gpu_settings.kind == CacheKind::none ? kMostBytes : all.room_on(device.ordinal).bytes;
}

void register_preloaded(const std::shared_ptr<DeviceCache>& tiles) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  tiles->count_use(all.gpu_counts_use);
  all.preloaded.push_back(tiles);
  for (const auto& [ordinal, cache] : all.gpus) cache->set_room(all.room_on(ordinal));
}

}  // namespace cucim
