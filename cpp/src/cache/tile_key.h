#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "cucim/slide/tile_store.h"

namespace cucim {

// A store, by 128 bits of hash, because keys must be of one size to live in shared memory.
struct StoreKey {
  std::uint64_t first, second;
  bool operator==(const StoreKey&) const = default;

  // Nothing for a store whose tiles must not be cached.
  static std::optional<StoreKey> of(const TileStore& store) {
    const std::string identity = store.identity();
    if (identity.empty()) return std::nullopt;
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
