#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace cucim {

enum class DecoderId { cpu, kernels, rocjpeg };
inline constexpr std::array kDecoderNames = {"cpu", "kernels", "rocjpeg"};

inline std::array<std::atomic<std::uint64_t>, kDecoderNames.size()> tiles_decoded;

inline void count_tiles(DecoderId decoder, std::uint64_t tiles) {
  tiles_decoded[std::size_t(decoder)].fetch_add(tiles, std::memory_order_relaxed);
}

}  // namespace cucim
