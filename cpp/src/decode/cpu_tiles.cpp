#include "decode/cpu_tiles.h"

#include "decode/counters.h"

namespace cucim {

std::optional<TileView> CpuTiles::fetch(const Chunk& chunk, const TileUse& tile, Rect needed) {
  try {
    return decode(chunk, tile, needed);
  } catch (const std::exception&) {
    chunk.fail(tile);
    return std::nullopt;
  }
}

TileView CpuTiles::decode(const Chunk& chunk, const TileUse& tile, Rect needed) {
  const std::size_t byte_count = chunk.byte_count(tile);
  if (byte_count == 0) return {};
  TileExtent extent = chunk.extent_of(tile);
  const int pixel_bytes = chunk.encoding().decoded_pixel_bytes();
  const std::int64_t row_bytes = extent.stored.width * pixel_bytes;

  HostCache* const cache = chunk.host_cache();
  if (cache) {
    const MutableBytes pixels = cached_.take(needed.bottom() * row_bytes);
    const std::size_t first = needed.y * row_bytes + needed.x * pixel_bytes;
    const std::size_t run = needed.width * pixel_bytes;
    if (cache->fetch(chunk.key_of(tile), first, pixels.subspan(first), run, row_bytes))
      return {pixels.data(), row_bytes, pixel_bytes};
  }

  const MutableBytes stream = stream_.take(byte_count);
  extent.needed = cache ? Rect::of(extent.valid) : needed;
  chunk.store().read_part(tile.index, extent.needed, stream);
  const Bytes pixels = decoder_.decode(chunk.encoding(), extent, stream);
  chunk.store().note_sound(tile.index);
  if (!chunk.store().is_in_memory()) count_tiles(DecoderId::cpu, 1);
  if (cache) cache->store(chunk.key_of(tile), pixels.first(extent.valid.height * row_bytes));
  return {pixels.data(), row_bytes, pixel_bytes};
}

}  // namespace cucim
