// Decodes tiles on the CPU into a result in host memory.

#include <cstring>

#include "decode/cpu_tiles.h"
#include "decode/worker.h"
#include "support/trace.h"

namespace cucim {
namespace {

struct Strided {
  const std::uint8_t* first;
  std::size_t stride;
};

template <std::size_t SampleBytes>
void scatter(Strided from, std::uint8_t* to, std::size_t to_stride, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride, from.first + i * from.stride, SampleBytes);
  }
}

void place(const Chunk& chunk, const TileView& tile, const Copy& copy) {
  const Level& level = chunk.job().level();
  const std::size_t pixel_bytes = level.pixel_bytes(), sample_bytes = level.sample_type().bytes;
  const auto scatter_samples = sample_bytes == 1   ? scatter<1>
                               : sample_bytes == 2 ? scatter<2>
                               : sample_bytes == 4 ? scatter<4>
                                                   : scatter<8>;
  std::array<std::uint8_t, 8> constant;
  constant.fill(tile.corner ? 0xFF : level.fill);

  for (std::int64_t y = 0; y < copy.height; ++y) {
    std::uint8_t* const row = chunk.job().target_of(copy) + y * chunk.job().row_bytes();
    const std::uint8_t* const source =
        tile.corner ? tile.at(copy.tile_x, copy.tile_y + y) : nullptr;
    if (chunk.routing().is_identity) {
      source ? std::memcpy(row, source, copy.width * pixel_bytes)
             : std::memset(row, level.fill, copy.width * pixel_bytes);
      continue;
    }
    for (const auto [sample, channel] : chunk.routing().routes) {
      const Strided from =
          source && sample != abi::kOpaqueSample
              ? Strided{source + sample * sample_bytes, std::size_t(tile.pixel_bytes)}
              : Strided{constant.data(), 0};
      scatter_samples(from, row + channel * sample_bytes, pixel_bytes, copy.width);
    }
  }
}

class HostWorker final : public Worker {
 public:
  void take(Chunk chunk) override {
    const TraceRange range("cucim: decode tiles");
    for (const TileUse& tile : chunk.tiles()) {
      const std::optional<TileView> pixels = tiles_.fetch(chunk, tile, tile.needed);
      if (!pixels) continue;
      for (const Copy& copy : chunk.copies_of(tile)) place(chunk, *pixels, copy);
    }
  }

 private:
  CpuTiles tiles_;
};

}  // namespace

std::unique_ptr<Worker> make_host_worker() { return std::make_unique<HostWorker>(); }

}  // namespace cucim
