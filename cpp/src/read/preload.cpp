#include "cache/caches.h"
#include "cucim/error.h"
#include "cucim/read/reader.h"
#include "decode/jpeg2000/decoder.h"
#include "decode/lossless/decoder.h"
#include "support/text.h"

namespace cucim {
namespace {

struct Inventory {
  std::vector<Point> corners;
  std::uint64_t least_bytes = 0;
};

Inventory take_inventory(const Level& level) {
  Inventory inventory;
  const Grid& grid = level.grid;
  for (std::int64_t tile = 0; tile < grid.count(); ++tile) {
    inventory.corners.push_back(
        {tile % grid.across() * grid.tile.width, tile / grid.across() * grid.tile.height});
    for (const auto& [encoding, tiles] : level.planes) {
      try {
        const std::uint64_t stored = tiles->byte_count(tile);
        const std::uint64_t decoded = grid.valid_part(tile).area() * encoding.decoded_pixel_bytes();
        const bool is_kept_as_stored =
            encoding.compression == Compression::jpeg || kJpeg2000Kernels.takes(encoding) ||
            stored == 0 || (kLosslessKernels.takes(encoding) && stays_compressed(stored, decoded));
        inventory.least_bytes += is_kept_as_stored ? stored : decoded;
      } catch (const ReadError&) {
        // A damaged tile stays in the file, and raises when it is read.
      }
    }
  }
  return inventory;
}

}  // namespace

std::shared_ptr<DeviceCache> preload(std::shared_ptr<const Level> level, gpu::Device device,
                                     const Poll& poll) {
  gpu::Context& context = gpu::Context::of(device);
  Inventory inventory = take_inventory(*level);
  const std::uint64_t room = room_for_preloading(device);
  const auto too_large = [&] {
    return GpuOutOfMemory(concat(
        level->name, " cannot be preloaded: it needs ", divide_up(inventory.least_bytes, 1 << 20),
        " MiB and up to as much again, which the GPU or its tile cache does not have"));
  };
  if (inventory.least_bytes > room) throw too_large();

  // Reading one pixel of each tile brings it in.
  ReadRequest request;
  auto as_stored = std::make_shared<Level>(*level);
  as_stored->grid.crop = std::nullopt;
  as_stored->grid.placement = nullptr;
  as_stored->warp.reset();
  request.level = std::move(as_stored);
  request.origins = std::move(inventory.corners);
  request.size = {1, 1};
  request.device = device;
  request.batch_size = 1024;
  request.preloaded = std::make_shared<DeviceCache>(
      context, CacheSettings{CacheKind::per_process, room, ~std::uint64_t{0}},
      inventory.least_bytes, DeviceCache::WhenFull::refuse);
  const std::shared_ptr<DeviceCache> tiles = request.preloaded;
  for (Reader reader(std::move(request)); const auto batch = reader.next_with_failures(poll);) {
    if (tiles->has_refused()) throw too_large();
    for (const auto& [region, failure] : batch->failures) {
      if (!is_damage(failure)) std::rethrow_exception(failure);
    }
    if (poll) poll();
  }
  register_preloaded(tiles);
  return tiles;
}

}  // namespace cucim
