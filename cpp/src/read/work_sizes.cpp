#include "read/work_sizes.h"

#include "cache/host_cache.h"
#include "gpu/workspace_pool.h"
#include "read/thread_pool.h"

namespace cucim {
namespace {

// In bytes of decoded tiles.
struct ChunkBytes {
  std::size_t least, most;
};
constexpr std::size_t kLeastForGpuDecoders = 4 << 20;
constexpr ChunkBytes kForUpload{128 << 10, 2 << 20};
constexpr ChunkBytes kForHost{128 << 10, 512 << 10};
constexpr std::size_t kMostTilesInChunk = 1024;
constexpr std::size_t kMostChunksInPatch = 16, kMostBytesInPatch = 1 << 20;

// Results are about a quarter of the tiles that unaligned patches touch.
constexpr std::size_t kTileBytesForResultByte = 4;
constexpr std::size_t kMostJobsAhead = 3, kMostBytesAhead = 192 << 20;

// Enough to keep a server busy, although its replies come late.
constexpr std::size_t kRemoteRegionsAhead = 128;

// A thread may hold a tile stored, decoded and staged, while its last chunk is still on the GPU.
constexpr std::size_t kScratchBytes = 768 << 20, kTileCopiesInThread = 4;

std::size_t decoded_tile_bytes(const Level& level) {
  std::size_t most = 1;
  for (const auto& [encoding, tiles] : level.planes) {
    most = std::max({most, encoding.stream_bytes(level.grid.tile),
                     std::size_t(level.grid.tile.area()) * encoding.decoded_pixel_bytes()});
  }
  return most;
}

// Whether it only has to copy a patch, and to decode up to `most_to_decode` tiles.
bool is_light(const Job& job, std::size_t most_to_decode) {
  const Pixels& result = job.batches().front();
  if (result.device.is_gpu() || job.batches().size() * result.bytes() > kMostBytesInPatch)
    return false;
  std::size_t to_decode = 0;
  for (const PlaneRoutes& plane : job.planes()) {
    HostCache* const cache = plane.cache_key ? job.caches().host.get() : nullptr;
    for (const TileUse& tile : job.plan().tiles) {
      if (tile.index == TileUse::kOutside) continue;
      if (!(cache && cache->holds({*plane.cache_key, tile.index})) && ++to_decode > most_to_decode)
        return false;
    }
  }
  return true;
}

}  // namespace

WorkSizes::WorkSizes(const ReadRequest& request, const Destination& destination,
                     std::span<const BatchDecoder* const> decoders, bool is_remote) {
  const bool is_decoded_on_gpu = !decoders.empty();
  const Feeding feeding =
      is_decoded_on_gpu ? decoders.front()->feeding(*request.level, request.preloaded != nullptr)
                        : Feeding{};
  const std::size_t tile_bytes = decoded_tile_bytes(*request.level);
  const ChunkBytes chunk = is_decoded_on_gpu ? ChunkBytes{kLeastForGpuDecoders, feeding.chunk_bytes}
                           : request.device.is_gpu() ? kForUpload
                                                     : kForHost;
  least_tiles_in_chunk = std::clamp<std::size_t>(chunk.least / tile_bytes, 1, kMostTilesInChunk);
  most_tiles_in_chunk = std::clamp<std::size_t>(chunk.most / tile_bytes, 1, kMostTilesInChunk);
  most_chunks_for_caller = request.device.is_gpu() ? 1 : kMostChunksInPatch;

  const int most_threads = !request.device.is_gpu() ? ThreadPool::kMostThreads
                           : is_decoded_on_gpu      ? feeding.threads
                                                    : gpu::kWorkspacesOnDevice;
  const std::size_t affordable =
      std::max<std::size_t>(1, kScratchBytes / kTileCopiesInThread / tile_bytes);
  threads = int(std::min<std::size_t>(
      std::min(request.workers ? request.workers : usable_cpus(), most_threads), affordable));

  // A job gives every thread a chunk. Tiny regions count as the tile that each costs.
  const std::size_t region_bytes = request.size.area() * request.level->pixel_bytes();
  const std::size_t batch_bytes =
      destination.batch_size() * std::max(region_bytes, tile_bytes / kTileBytesForResultByte);
  batches_in_job =
      std::max<std::size_t>(1, threads * chunk.most / kTileBytesForResultByte / batch_bytes);
  jobs_ahead = std::max(
      divide_up<std::size_t>(request.prefetch, batches_in_job),
      std::min<std::size_t>(kMostJobsAhead, kMostBytesAhead / (batches_in_job * batch_bytes)));
  if (is_remote) {
    const std::size_t regions_in_job = batches_in_job * destination.batch_size();
    jobs_ahead = std::max(jobs_ahead, std::min(divide_up(kRemoteRegionsAhead, regions_in_job),
                                               kMostBytesAhead / (batches_in_job * batch_bytes)));
  }
  if (destination.is_refilled()) batches_in_job = 1, jobs_ahead = 0;
}

std::size_t WorkSizes::tiles_in_chunk(const Job& job, bool is_last_job) const {
  const std::size_t tiles = job.plan().tiles.size();
  const std::size_t even_share = divide_up(tiles, divide_up(tiles, most_tiles_in_chunk));
  if (!is_last_job) return even_share;
  if (is_light(job, least_tiles_in_chunk)) return tiles;  // waking a thread would cost more
  const std::size_t spread = divide_up<std::size_t>(tiles * job.planes().size(), 2 * threads);
  return std::min(std::max(spread, least_tiles_in_chunk), even_share);
}

}  // namespace cucim
