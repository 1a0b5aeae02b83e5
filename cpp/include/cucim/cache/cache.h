// The process's tile caches: one on the host, and one on each GPU. Pixels never depend on them.
#pragma once

#include <cstdint>
#include <memory>

namespace cucim {

enum class CacheKind { none, per_process, shared_memory };

struct CacheSettings {
  CacheKind kind = CacheKind::none;
  std::uint64_t bytes = 0, tiles = 0;
};

struct CacheStatistics {
  std::uint64_t tiles = 0, bytes = 0, hits = 0, misses = 0;
};

// Empties the caches and gives them these settings. A shared host cache is shared with the
// processes that are forked afterwards.
void replace_caches(const CacheSettings& settings);

// What follows is for the host's cache or, with `on_gpu`, for those of all the GPUs.
void grow_cache(bool on_gpu, std::uint64_t bytes, std::uint64_t tiles);
void count_cache_use(bool on_gpu, bool is_on);  // starts the counts from zero
CacheStatistics cache_statistics(bool on_gpu);

class HostCache;

// One more cache on the host, for the reads that name it. A forked process needs its own.
std::shared_ptr<HostCache> new_host_cache(std::uint64_t bytes);

}  // namespace cucim
