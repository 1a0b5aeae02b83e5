// Decodes tiles on the CPU into a result in host memory.

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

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

bool only_adds_alpha(const PlaneRoutes& routing, const TileView& tile) {
  constexpr abi::Route kRoutes[] = {{0, 0}, {1, 1}, {2, 2}, {abi::kOpaqueSample, 3}};
  return tile.pixel_bytes == 3 && std::ranges::equal(routing.routes, kRoutes, [](auto a, auto b) {
           return a.sample == b.sample && a.channel == b.channel;
         });
}

// Each pixel but the last is taken with the byte after it, which then becomes its alpha.
void copy_adding_alpha(const std::uint8_t* rgb, std::uint8_t* rgba, std::size_t count) {
  constexpr auto kAlpha = std::bit_cast<std::uint32_t>(std::array<std::uint8_t, 4>{0, 0, 0, 0xFF});
  const auto copy = [&](std::size_t i, std::size_t bytes) {
    std::uint32_t pixel = 0;
    std::memcpy(&pixel, rgb + 3 * i, bytes);
    pixel |= kAlpha;
    std::memcpy(rgba + 4 * i, &pixel, 4);
  };
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count - 1; ++i) copy(i, 4);
  copy(count - 1, 3);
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
  const bool has_all_channels = chunk.routing().routes.size() == level.channels.size();
  const bool adds_alpha = pixel_bytes == 4 && only_adds_alpha(chunk.routing(), tile);

  for (std::int64_t y = 0; y < copy.height; ++y) {
    std::uint8_t* const row = chunk.job().target_of(copy) + y * chunk.job().row_bytes();
    const std::uint8_t* const source =
        tile.corner ? tile.at(copy.tile_x, copy.tile_y + y) : nullptr;
    if (!source && has_all_channels) {
      std::memset(row, level.fill, copy.width * pixel_bytes);
    } else if (chunk.routing().is_identity) {
      std::memcpy(row, source, copy.width * pixel_bytes);
    } else if (adds_alpha) {
      copy_adding_alpha(source, row, copy.width);
    } else {
      for (const auto [sample, channel] : chunk.routing().routes) {
        const Strided from =
            source && sample != abi::kOpaqueSample
                ? Strided{source + sample * sample_bytes, std::size_t(tile.pixel_bytes)}
                : Strided{constant.data(), 0};
        scatter_samples(from, row + channel * sample_bytes, pixel_bytes, copy.width);
      }
    }
  }
}

// A thread keeps its scratch memory from one read to the next, unless that is large. Once freed,
// it would go back to the system, and faulting it in again takes longer than copying a patch.
constexpr std::size_t kMostIdleBytes = 4 << 20;
thread_local CpuTiles idle_tiles;

class HostWorker final : public Worker {
 public:
  ~HostWorker() override {
    if (tiles_.held_bytes() <= kMostIdleBytes) idle_tiles = std::move(tiles_);
  }

  void take(Chunk chunk) override {
    const TraceRange range("cucim: decode tiles");
    for (const TileUse& tile : chunk.tiles()) {
      const std::optional<TileView> pixels = tiles_.fetch(chunk, tile, tile.needed);
      if (!pixels) continue;
      for (const Copy& copy : chunk.copies_of(tile)) place(chunk, *pixels, copy);
    }
  }

 private:
  CpuTiles tiles_ = std::exchange(idle_tiles, {});
};

}  // namespace

std::unique_ptr<Worker> make_host_worker() { return std::make_unique<HostWorker>(); }

}  // namespace cucim
