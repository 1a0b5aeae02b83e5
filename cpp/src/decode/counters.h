#pragma once

#include <cstdint>

namespace cucim {

enum class DecoderId { cpu, kernels, rocjpeg };

// Adds to what decoder_counts() reports.
void count_tiles(DecoderId decoder, std::uint64_t tiles);

}  // namespace cucim
