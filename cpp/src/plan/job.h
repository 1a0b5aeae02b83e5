#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <optional>

#include "cache/caches.h"
#include "cucim/codec/codecs.h"
#include "cucim/limits.h"
#include "cucim/plan/pixels.h"
#include "cucim/plan/plan.h"
#include "gpu/kernel_abi.h"

namespace cucim {

// How the samples of one plane reach the result.
struct PlaneRoutes {
  const Plane* plane;
  std::vector<abi::Route> routes;
  bool is_identity;  // a decoded pixel is a pixel of the result
  std::optional<StoreKey> cache_key;
};

// A plan being carried out. Threads take it chunk by chunk.
class Job {
 public:
  // The regions at `origins` go into `batches`, in order. The job keeps their memory alive.
  Job(std::shared_ptr<const Level> level, std::span<const Point> origins,
      std::vector<Pixels> batches, Caches caches = {});

  const Level& level() const { return *level_; }
  const Plan& plan() const { return plan_; }
  const std::vector<Pixels>& batches() const { return batches_; }
  const std::vector<PlaneRoutes>& planes() const { return planes_; }
  const Caches& caches() const { return caches_; }
  std::int64_t row_bytes() const { return row_bytes_; }

  std::uint8_t* target_of(const Copy& copy) const {
    return regions_[copy.region] + copy.region_y * row_bytes_ +
           std::int64_t(copy.region_x) * pixel_bytes_;
  }

  // Whether every tile is done, after waiting at most `patience`.
  bool wait(std::chrono::milliseconds patience);

  // By their regions' places in the batch. Call it once the job is done.
  std::map<std::size_t, std::exception_ptr> failures_of(std::size_t batch) const;

 private:
  friend class Chunk;

  std::shared_ptr<const Level> level_;
  Plan plan_;
  std::vector<Pixels> batches_;
  std::vector<std::uint8_t*> regions_;
  Caches caches_;
  std::vector<PlaneRoutes> planes_;
  std::int64_t row_bytes_;
  int pixel_bytes_;
  std::uint64_t most_tile_bytes_ = limits::tile_bytes();

  std::mutex mutex_;
  std::condition_variable done_;
  std::size_t tiles_left_;
  std::map<std::size_t, std::exception_ptr> failures_;  // by region
};

// A run of a job's tiles in one plane: what one thread takes at a time. Its tiles count as done
// when it is destroyed.
class Chunk {
 public:
  Chunk(std::shared_ptr<Job> job, const PlaneRoutes& plane, std::span<const TileUse> tiles)
      : job_(std::move(job)), plane_(plane), tiles_(tiles) {}
  Chunk(Chunk&&) = default;
  ~Chunk();

  const Job& job() const { return *job_; }
  const PlaneRoutes& routing() const { return plane_; }
  const Encoding& encoding() const { return plane_.plane->encoding; }
  const TileStore& store() const { return *plane_.plane->tiles; }
  std::span<const TileUse> tiles() const { return tiles_; }
  std::span<const Copy> copies_of(const TileUse& tile) const {
    return job_->plan().copies_of(tile);
  }
  TileExtent extent_of(const TileUse& tile) const;

  // Null where there is no such cache, or these tiles are not to be cached.
  HostCache* host_cache() const { return plane_.cache_key ? job_->caches().host.get() : nullptr; }
  DeviceCache* device_cache() const {
    return plane_.cache_key ? job_->caches().device.get() : nullptr;
  }
  TileKey key_of(const TileUse& tile) const { return {*plane_.cache_key, tile.index}; }

  // Zero where there is only fill. Throws ReadError.
  std::size_t byte_count(const TileUse& tile) const;

  // Call these while handling an exception. The regions that need the tiles fail with it.
  void fail(const TileUse& tile) const;
  void fail() const;

 private:
  std::shared_ptr<Job> job_;
  const PlaneRoutes& plane_;
  std::span<const TileUse> tiles_;
};

}  // namespace cucim
