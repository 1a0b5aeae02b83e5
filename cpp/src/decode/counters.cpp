#include "decode/counters.h"

#include <array>
#include <atomic>

#include "cucim/decode/decoders.h"

namespace cucim {
namespace {

constexpr std::array kDecoderNames = {"cpu", "kernels", "rocjpeg"};  // in the order of DecoderId

std::array<std::atomic<std::uint64_t>, kDecoderNames.size()> tiles_decoded;

}  // namespace

void count_tiles(DecoderId decoder, std::uint64_t tiles) {
  tiles_decoded[std::size_t(decoder)].fetch_add(tiles, std::memory_order_relaxed);
}

std::map<std::string, std::uint64_t> decoder_counts() {
  std::map<std::string, std::uint64_t> counts;
  for (std::size_t i = 0; i < kDecoderNames.size(); ++i) {
    counts[kDecoderNames[i]] = tiles_decoded[i];
  }
  return counts;
}

}  // namespace cucim
