#include "cache/host_cache.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <new>

namespace cucim {

struct HostCache::Header {
  pthread_mutex_t mutex;
  std::uint64_t oldest_entry;
  std::uint64_t write_position;  // only grows; the ring's size wraps it
  CacheStatistics statistics;
  bool counts_use;
};

struct HostCache::Entry {
  TileKey key;
  std::uint64_t position, bytes;
  std::uint32_t next;  // in its bucket
};

class HostCache::Lock {
 public:
  explicit Lock(HostCache& cache) : mutex_(cache.header_->mutex) {
    if (pthread_mutex_lock(&mutex_) != EOWNERDEAD) return;
    cache.clear();  // a worker was killed in the middle of a change
    pthread_mutex_consistent(&mutex_);
  }
  Lock(const Lock&) = delete;
  ~Lock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t& mutex_;
};

HostCache::HostCache(const CacheSettings& settings)
    : settings_(settings),
      mapped_bytes_(sizeof(Header) + settings.tiles * (sizeof(Entry) + sizeof *buckets_) +
                    settings.bytes) {
  const int sharing = settings.kind == CacheKind::shared_memory ? MAP_SHARED : MAP_PRIVATE;
  void* zeros =
      mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  if (zeros == MAP_FAILED) throw std::bad_alloc();
  header_ = static_cast<Header*>(zeros);
  entries_ = reinterpret_cast<Entry*>(header_ + 1);
  buckets_ = reinterpret_cast<std::uint32_t*>(entries_ + settings.tiles);
  bytes_ = reinterpret_cast<std::uint8_t*>(buckets_ + settings.tiles);
  // Faulting in small pages would take a quarter as long as decoding the tiles.
  const std::size_t skipped = round_up<std::size_t>(mapped_bytes_ - settings.bytes, getpagesize());
  if (skipped < mapped_bytes_)
    madvise(static_cast<char*>(zeros) + skipped, mapped_bytes_ - skipped, MADV_HUGEPAGE);

  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&header_->mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

HostCache::~HostCache() { munmap(header_, mapped_bytes_); }

// The link that names the key's entry, or the empty one where it would go.
std::uint32_t* HostCache::link_to(const TileKey& key) {
  std::uint32_t* link = &buckets_[TileKey::Hash()(key) % settings_.tiles];
  while (*link && entries_[*link - 1].key != key) link = &entries_[*link - 1].next;
  return link;
}

bool HostCache::fetch(const TileKey& key, std::size_t first, MutableBytes out, std::size_t run,
                      std::size_t period) {
  const Lock lock(*this);
  const std::uint32_t found = *link_to(key);
  const bool is_hit = found && first + out.size() <= entries_[found - 1].bytes;
  (is_hit ? header_->statistics.hits : header_->statistics.misses) += header_->counts_use;
  if (!is_hit) return false;
  const std::uint8_t* const from = bytes_ + entries_[found - 1].position % settings_.bytes + first;
  for (std::size_t at = 0; at < out.size(); at += period)
    std::copy_n(from + at, std::min(run, out.size() - at), out.begin() + at);
  return true;
}

bool HostCache::holds(const TileKey& key) {
  const Lock lock(*this);
  return *link_to(key) != 0;
}

void HostCache::store(const TileKey& key, Bytes tile) {
  if (tile.size() > settings_.bytes) return;
  const Lock lock(*this);
  if (*link_to(key)) return;
  CacheStatistics& held = header_->statistics;
  std::uint64_t position = header_->write_position;
  if (position % settings_.bytes + tile.size() > settings_.bytes) {
    position += settings_.bytes - position % settings_.bytes;  // a tile is never split
  }
  const auto is_in_the_way = [&](const Entry& entry) {
    return position + tile.size() - entry.position > settings_.bytes;
  };
  while (held.tiles == settings_.tiles ||
         (held.tiles > 0 && is_in_the_way(entries_[header_->oldest_entry]))) {
    drop_oldest();
  }
  const std::uint64_t index = (header_->oldest_entry + held.tiles) % settings_.tiles;
  entries_[index] = {key, position, tile.size(), 0};
  std::ranges::copy(tile, bytes_ + position % settings_.bytes);
  *link_to(key) = std::uint32_t(index + 1);
  header_->write_position = position + tile.size();
  ++held.tiles;
  held.bytes += tile.size();
}

void HostCache::drop_oldest() {
  const Entry& oldest = entries_[header_->oldest_entry];
  *link_to(oldest.key) = oldest.next;
  header_->oldest_entry = (header_->oldest_entry + 1) % settings_.tiles;
  --header_->statistics.tiles;
  header_->statistics.bytes -= oldest.bytes;
}

void HostCache::clear() {
  std::fill_n(buckets_, settings_.tiles, 0);
  header_->statistics.tiles = header_->statistics.bytes = 0;
}

void HostCache::inherit(HostCache& smaller) {
  const Lock lock(smaller);
  const Header& old = *smaller.header_;
  for (std::uint64_t i = 0; i < old.statistics.tiles; ++i) {
    const Entry& entry = smaller.entries_[(old.oldest_entry + i) % smaller.settings_.tiles];
    store(entry.key, {smaller.bytes_ + entry.position % smaller.settings_.bytes, entry.bytes});
  }
  header_->counts_use = old.counts_use;
  header_->statistics.hits = old.statistics.hits;
  header_->statistics.misses = old.statistics.misses;
}

void HostCache::count_use(bool is_on) {
  const Lock lock(*this);
  header_->counts_use = is_on;
  header_->statistics.hits = header_->statistics.misses = 0;
}

CacheStatistics HostCache::statistics() {
  const Lock lock(*this);
  return header_->statistics;
}

}  // namespace cucim
