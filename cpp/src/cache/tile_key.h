#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "cucim/slide/level.h"
#include "support/text.h"

namespace cucim {

// A store, by 128 bits of hash, because keys must be of one size to live in shared memory.
struct StoreKey {
  std::uint64_t first, second;
  bool operator==(const StoreKey&) const = default;

  // Nothing for a plane whose tiles must not be cached. Planes can share a store's streams.
  static std::optional<StoreKey> of(const Plane& plane) {
    std::string identity = plane.tiles->identity();
    if (identity.empty()) return std::nullopt;
    if (const auto& chunk = plane.encoding.array_chunk)
      identity += concat('#', chunk->slice, '+', plane.encoding.samples);
    const std::hash<std::string> hash;
    return StoreKey{hash(identity), hash(std::string(identity.rbegin(), identity.rend()))};
  }
};

struct TileKey {
  StoreKey store;
  std::int64_t tile;
  bool operator==(const TileKey&) const = default;

  struct Hash {
    std::size_t operator()(const TileKey& key) const { return key.store.first + key.tile; }
  };
};

}  // namespace cucim
