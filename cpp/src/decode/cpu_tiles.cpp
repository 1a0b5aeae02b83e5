#include "decode/cpu_tiles.h"

#include "decode/counters.h"

namespace cucim {

std::optional<TileView> CpuTiles::fetch(const Chunk& chunk, const TileUse& tile) {
  try {
    const MutableBytes stream = stream_.take(chunk.byte_count(tile));
    if (stream.empty()) return TileView{};
    chunk.store().read(tile.index, stream);
    const TileExtent extent = chunk.extent_of(tile);
    const Bytes pixels = decoder_.decode(chunk.encoding(), extent, stream);
    chunk.store().note_sound(tile.index);
    count_tiles(DecoderId::cpu, 1);
    const int pixel_bytes = chunk.encoding().decoded_pixel_bytes();
    return TileView{pixels.data(), extent.stored.width * pixel_bytes, pixel_bytes};
  } catch (const std::exception&) {
    chunk.fail(tile);
    return std::nullopt;
  }
}

}  // namespace cucim
