#include "plan/job.h"

#include <map>

#include "cucim/error.h"
#include "support/text.h"

namespace cucim {
namespace {

// Planes that give no channel are left out, and never read.
std::vector<PlaneRoutes> route_channels(const Level& level, bool is_cached) {
  std::map<int, std::vector<abi::Route>> by_plane;
  for (std::size_t channel = 0; channel < level.channels.size(); ++channel) {
    const auto [plane, sample] = level.channels[channel];
    by_plane[plane].push_back(
        {sample == Channel::kOpaque ? abi::kOpaqueSample : abi::u16(sample), abi::u16(channel)});
  }
  std::vector<PlaneRoutes> planes;
  for (auto& [number, routes] : by_plane) {
    const Plane& plane = level.planes[number];
    const bool is_identity =
        by_plane.size() == 1 && int(routes.size()) == plane.encoding.decoded_samples() &&
        std::ranges::all_of(routes, [](abi::Route route) { return route.sample == route.channel; });
    planes.push_back(
        {&plane, std::move(routes), is_identity, is_cached ? StoreKey::of(plane) : std::nullopt});
  }
  return planes;
}

// The exception being handled, with the tile's name in front if the tile is the cause.
std::exception_ptr blame(const Level& level, const TileUse& tile) {
  const auto named = [&](const std::exception& error) {
    return concat(level.name, level.striped ? ", strip " : ", tile ", tile.index, ": ",
                  error.what());
  };
  try {
    throw;
  } catch (const FetchError& error) {
    return std::make_exception_ptr(FetchError(named(error)));
  } catch (const ReadError& error) {
    return std::make_exception_ptr(ReadError(named(error)));
  } catch (const FormatError& error) {  // the list of tiles is read with the first of them
    return std::make_exception_ptr(ReadError(named(error)));
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

}  // namespace

Job::Job(std::shared_ptr<const Level> level, std::span<const Point> origins,
         std::vector<Pixels> batches, Caches caches)
    : level_(std::move(level)),
      plan_(plan_reads(level_->grid, origins, batches.front().size)),
      batches_(std::move(batches)),
      caches_(std::move(caches)),
      planes_(route_channels(*level_, caches_.host || caches_.device)),
      row_bytes_(batches_.front().row_bytes()),
      pixel_bytes_(level_->pixel_bytes()),
      tiles_left_(plan_.tiles.size() * planes_.size()) {
  regions_.reserve(origins.size());
  for (const Pixels& batch : batches_) {
    for (std::int64_t i = 0; i < batch.count; ++i) {
      regions_.push_back(batch.data.get() + i * batch.image_bytes());
    }
  }
}

bool Job::wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return done_.wait_for(lock, patience, [&] { return tiles_left_ == 0; });
}

std::map<std::size_t, std::exception_ptr> Job::failures_of(std::size_t batch) const {
  const std::size_t batch_size = batches_.front().count, first = batch * batch_size;
  std::map<std::size_t, std::exception_ptr> failures;
  for (auto it = failures_.lower_bound(first); it != failures_.lower_bound(first + batch_size);
       ++it) {
    failures.emplace(it->first - first, it->second);
  }
  return failures;
}

Chunk::~Chunk() {
  if (!job_) return;
  const std::lock_guard lock(job_->mutex_);
  job_->tiles_left_ -= tiles_.size();
  if (job_->tiles_left_ == 0) job_->done_.notify_all();
}

TileExtent Chunk::extent_of(const TileUse& tile) const {
  const Grid& grid = job_->level().grid;
  return {grid.stored_size(tile.index), grid.valid_part(tile.index), tile.needed,
          store().is_known_sound(tile.index)};
}

std::size_t Chunk::byte_count(const TileUse& tile) const {
  if (tile.index == TileUse::kOutside) return 0;
  const std::uint64_t count = store().byte_count(tile.index);
  if (count > job_->most_tile_bytes_) {
    throw ReadError(concat("its ", count, " bytes exceed the limit (CUCIM_MAX_TILE_BYTES)"));
  }
  return count;
}

void Chunk::fail(const TileUse& tile) const {
  const std::exception_ptr failure = blame(job_->level(), tile);
  const std::lock_guard lock(job_->mutex_);
  for (const Copy& copy : copies_of(tile)) job_->failures_.emplace(copy.region, failure);
}

void Chunk::fail() const {
  for (const TileUse& tile : tiles_) fail(tile);
}

}  // namespace cucim
