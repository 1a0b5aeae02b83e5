#include "decode/lossless/decoder.h"
#include "support/text.h"

namespace cucim {
namespace {

// For less than the first, Zstandard is quicker on the CPU, and the other codecs gain too little to
// be worth compiling their kernels: see `benchmarks/lossless.py --group crossover`. The second
// bounds scratch memory.
constexpr std::size_t kLeastBytesForKernels = 1 << 20, kMostStreamBytesForKernels = 16 << 20;

}  // namespace

bool prefers_lossless_kernels(const Level& level, std::size_t tile_count, bool is_cached) {
  const std::string wanted = setting("CUCIM_LOSSLESS_DECODER", {"auto", "kernels", "cpu"});
  if (wanted != "auto") return wanted == "kernels";
  const std::size_t stream_bytes = level.planes.front().encoding.stream_bytes(level.grid.tile);
  return stream_bytes <= kMostStreamBytesForKernels &&
         (is_cached || tile_count * stream_bytes >= kLeastBytesForKernels);
}

}  // namespace cucim
