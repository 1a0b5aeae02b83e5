// What a program can ask about the decoders.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cucim/gpu/gpu.h"

namespace cucim {

// How many tiles each decoder has served in this process.
std::map<std::string, std::uint64_t> decoder_counts();

// What has gone wrong, and been worked around, since the last call.
std::vector<std::string> take_warnings();

// Throws GpuError unless the decoder ("rocjpeg", "kernels" or "cpu") gets known tiles right.
void test_jpeg_decoder(const std::string& name, gpu::Device device);

// Tiles a second, on the self-test's tiles.
struct JpegSpeeds {
  std::int64_t rocjpeg = 0, kernels = 0;
};

struct JpegChoice {
  std::string decoder;               // "rocjpeg" or "kernels"
  std::optional<JpegSpeeds> speeds;  // if there were two to choose from
};

// Where JPEG goes first on a GPU, unless a decoder is forced or a cache is in use.
JpegChoice automatic_jpeg_choice(gpu::Device device);

}  // namespace cucim
