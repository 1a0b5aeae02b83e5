#include "decode/decoded_tiles.h"

#include <cstring>

#include "decode/placing.h"

namespace cucim {
namespace {

// A part of a decoded tile, in device memory.
struct DevicePixels {
  TileView view;
  Rect part;
};

DevicePixels as_resident(const Chunk& chunk, const DecodedTile& tile) {
  const Size valid = chunk.extent_of(*tile.use).valid;
  const int pixel_bytes = chunk.encoding().decoded_pixel_bytes();
  return {{tile.resident->memory.get(), valid.width * pixel_bytes, pixel_bytes}, Rect::of(valid)};
}

// Nothing for a tile that failed. With a cache, the whole tile is decoded and sent there.
std::optional<DevicePixels> upload_tile(const Chunk& chunk, DecodedTile& tile, CpuTiles& cpu,
                                        gpu::Workspace& workspace) {
  DeviceCache* const cache = tile.use->index == TileUse::kOutside ? nullptr : chunk.device_cache();
  const Rect part =
      cache ? Rect::of(chunk.job().level().grid.valid_part(tile.use->index)) : tile.use->needed;
  const std::optional<TileView> decoded = cpu.fetch(chunk, *tile.use, part);
  if (!decoded) return std::nullopt;
  if (!decoded->corner) return DevicePixels{};

  const std::int64_t row_bytes = part.width * decoded->pixel_bytes;
  const auto staged = workspace.stage<std::uint8_t>(part.height * row_bytes);
  for (std::int64_t y = 0; y < part.height; ++y) {
    std::memcpy(&staged.host[y * row_bytes], decoded->at(part.x, part.y + y), row_bytes);
  }
  if (auto memory = cache ? cache->reserve(staged.host.size()) : nullptr) {
    workspace.context().runtime().upload(memory.get(), staged.host.data(), staged.host.size(),
                                         workspace.stream());
    tile.resident = {std::move(memory), staged.host.size()};
  }
  return DevicePixels{{staged.device, row_bytes, decoded->pixel_bytes}, part};
}

}  // namespace

void place_decoded_tiles(const Chunk& chunk, std::span<DecodedTile> tiles, CpuTiles& cpu,
                         gpu::Workspace& workspace, const abi::Layout& layout) {
  std::vector<abi::SamplePlacement> placements;
  for (DecodedTile& tile : tiles) {
    const auto pixels =
        tile.resident ? as_resident(chunk, tile) : upload_tile(chunk, tile, cpu, workspace);
    if (!pixels) continue;
    const auto& [view, part] = *pixels;
    for (const Copy& copy : chunk.copies_of(*tile.use)) {
      const std::uint8_t* corner =
          view.corner ? view.at(copy.tile_x - part.x, copy.tile_y - part.y) : nullptr;
      placements.push_back({chunk.job().target_of(copy),
                            layout.row_bytes,
                            {corner, view.row_bytes, view.pixel_bytes, layout.sample_bytes},
                            copy.width,
                            copy.height});
    }
  }
  if (placements.empty()) return;
  place_samples(workspace, placements, layout, chunk.job().level().fill);
  workspace.wait();
  for (const DecodedTile& tile : tiles) {
    if (tile.resident) chunk.device_cache()->add(chunk.key_of(*tile.use), *tile.resident);
  }
}

}  // namespace cucim
