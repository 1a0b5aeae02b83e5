#pragma once

#include "cache/device_cache.h"
#include "cache/host_cache.h"

namespace cucim {

// The caches that one read uses. Either may be null.
struct Caches {
  std::shared_ptr<HostCache> host;
  std::shared_ptr<DeviceCache> device;
};

Caches caches_for(gpu::Device device);

// What preloading may take on a GPU: its cache's budget, less what is preloaded already. With no
// cache there is no budget, and only the GPU's memory is a limit.
std::uint64_t room_for_preloading(gpu::Device device);

// Counts the tiles against the budget for as long as they live.
void register_preloaded(const std::shared_ptr<DeviceCache>& tiles);

}  // namespace cucim
