// What a file or a request may ask for. Each limit is checked before memory is allocated.
#pragma once

#include <cstdint>

namespace cucim::limits {

constexpr std::uint64_t kDirectories = 1 << 18;
constexpr std::uint64_t kTagsInDirectory = 1 << 12;
constexpr std::uint64_t kTagsInFile = 1 << 23;
constexpr std::uint64_t kTagBytes = 256 << 20;
constexpr std::uint64_t kTilesInLevel = 1 << 25;
constexpr std::int64_t kSide = (std::int64_t{1} << 31) - 1;
constexpr std::int64_t kCoordinate = std::int64_t{1} << 48;
constexpr int kChannels = 4096;

// CUCIM_MAX_TILE_BYTES, 2 GiB unless set: one tile or strip, stored or decoded.
std::uint64_t tile_bytes();

// CUCIM_MAX_RASTER_BYTES, 16 GiB unless set: one region or batch.
std::uint64_t raster_bytes();

}  // namespace cucim::limits
