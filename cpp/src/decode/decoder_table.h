#pragma once

#include <string>
#include <vector>

#include "decode/batch_decoder.h"

namespace cucim {

struct Workload {
  std::span<const Point> origins;
  std::size_t tile_count;  // about
  int threads;
  bool is_cached;
};

// The GPU decoders to try before the CPU, in order. Throws GpuError if a forced one cannot start.
// `jpeg_decoder` is for jpeg_decoders().
std::vector<const BatchDecoder*> decoders_for(const Level& level, gpu::Device device,
                                              const Workload& workload,
                                              const std::string& jpeg_decoder);

}  // namespace cucim
