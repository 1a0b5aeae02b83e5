#include "decode/lossless/decoder.h"
#include "support/text.h"

namespace cucim {
namespace {

// For less than the first, Zstandard is quicker on the CPU, and the other codecs gain too little to
// be worth compiling their kernels: see `benchmarks/lossless.py --group crossover`. The second
// bounds scratch memory.
constexpr std::size_t kLeastBytesForKernels = 1 << 20, kMostStreamBytesForKernels = 16 << 20;

// At Blosc's LZ4, if there is no shuffle to undo.
constexpr int kThreadsThatBeatKernels = 12;

bool is_quick_blosc(Bytes stream) {
  constexpr int kBloscLz = 0, kLz4 = 1, kBitShuffle = 4;
  if (stream.size() < 3 || stream[2] & kBitShuffle) return false;
  return stream[2] >> 5 == kBloscLz || stream[2] >> 5 == kLz4;
}

}  // namespace

bool prefers_lossless_kernels(const Level& level, const Workload& workload,
                              const std::function<std::vector<std::uint8_t>()>& sample_stream) {
  const std::string wanted = setting("CUCIM_LOSSLESS_DECODER", {"auto", "kernels", "cpu"});
  if (wanted != "auto") return wanted == "kernels";
  const Encoding& encoding = level.planes.front().encoding;
  const std::size_t stream_bytes = encoding.stream_bytes(level.grid.tile);
  if (stream_bytes > kMostStreamBytesForKernels) return false;
  if (workload.is_cached) return true;
  if (workload.tile_count * stream_bytes < kLeastBytesForKernels) return false;
  return !(encoding.compression == Compression::blosc && encoding.bits == 8 &&
           workload.threads >= kThreadsThatBeatKernels && is_quick_blosc(sample_stream()));
}

}  // namespace cucim
