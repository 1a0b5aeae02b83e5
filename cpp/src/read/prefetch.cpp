#include "read/prefetch.h"

#include "cucim/error.h"

namespace cucim {
namespace {

class FetchedTiles final : public TileStore {
 public:
  FetchedTiles(std::shared_ptr<const TileStore> remote, std::shared_ptr<Fetcher> fetcher)
      : remote_(std::move(remote)), fetcher_(std::move(fetcher)) {}

  std::string identity() const override { return remote_->identity(); }

  std::uint64_t byte_count(std::int64_t tile) const override {
    const Extent extent = extent_of(tile);
    return extent.count ? *extent.count : fetcher_->size_of(extent);
  }

  void read(std::int64_t tile, MutableBytes out) const override {
    fetcher_->take(extent_of(tile), out);
  }

  std::vector<Extent> extents_of(std::span<const std::int64_t> tiles) const override {
    return remote_->extents_of(tiles);
  }

  bool is_known_sound(std::int64_t tile) const override { return remote_->is_known_sound(tile); }
  void note_sound(std::int64_t tile) const override { remote_->note_sound(tile); }

 private:
  Extent extent_of(std::int64_t tile) const { return extents_of({&tile, 1}).at(0); }

  std::shared_ptr<const TileStore> remote_;
  std::shared_ptr<Fetcher> fetcher_;
};

bool is_cached(const Job& job, const PlaneRoutes& plane, std::int64_t tile) {
  if (!plane.cache_key) return false;
  const auto& [host, device] = job.caches();
  const TileKey key{*plane.cache_key, tile};
  return (host && host->holds(key)) || (device && device->holds(key));
}

}  // namespace

Prefetch::Prefetch(std::shared_ptr<const Level> level) : level_(std::move(level)) {
  // The files of one slide are all local, or all remote.
  fetcher_ = level_->planes.front().tiles->make_fetcher();
  if (!fetcher_) return;
  auto fetched = std::make_shared<Level>(*level_);
  const auto wrap = [&](auto remote) { return std::make_shared<FetchedTiles>(remote, fetcher_); };
  for (Plane& plane : fetched->planes) {
    const std::shared_ptr<const TileStore> rebuilt = plane.tiles->rebuilt_over(wrap);
    if (plane.tiles->make_fetcher()) plane.tiles = rebuilt ? rebuilt : wrap(plane.tiles);
  }
  level_ = std::move(fetched);
}

void Prefetch::expect(const Job& job, std::size_t tiles_in_chunk) const {
  if (!fetcher_) return;
  constexpr std::size_t kLeastTilesInRun = 32;  // neighbours in a run can share a request
  const std::span<const TileUse> tiles = job.plan().tiles;
  const std::size_t run = round_up(kLeastTilesInRun, tiles_in_chunk);
  std::vector<Extent> extents;
  for (std::size_t first = 0; first < tiles.size(); first += run) {
    for (const PlaneRoutes& plane : job.planes()) {
      std::vector<std::int64_t> wanted;
      for (const TileUse& tile : tiles.subspan(first, std::min(run, tiles.size() - first))) {
        if (tile.index != TileUse::kOutside && !is_cached(job, plane, tile.index))
          wanted.push_back(tile.index);
      }
      try {
        std::ranges::copy_if(plane.plane->tiles->extents_of(wanted), std::back_inserter(extents),
                             [](const Extent& extent) { return bool(extent.source); });
      } catch (const ReadError&) {  // the tile that is at fault says so when it is read
      } catch (const FormatError&) {
      }
    }
  }
  fetcher_->expect(extents);
}

void Prefetch::abandon() const {
  if (fetcher_) fetcher_->abandon();
}

}  // namespace cucim
