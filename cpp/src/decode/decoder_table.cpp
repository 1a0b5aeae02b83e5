#include "decode/decoder_table.h"

#include "codec/jpeg2000_header.h"
#include "cucim/error.h"
#include "decode/jpeg/choice.h"
#include "decode/jpeg2000/decoder.h"
#include "decode/lossless/decoder.h"
#include "support/text.h"

namespace cucim {
namespace {

// One tile that the read needs, for what only a stream can tell. Empty if none is at hand.
std::vector<std::uint8_t> sample_stream(const Level& level, std::span<const Point> origins) try {
  constexpr std::size_t kMostTries = 16, kMostBytes = 16 << 20;
  const TileStore& store = *level.planes.front().tiles;
  if (store.make_fetcher()) return {};
  origins = origins.first(std::min(origins.size(), kMostTries));
  for (const TileUse& tile : plan_reads(level.grid, origins, {1, 1}).tiles) {
    const std::size_t count = tile.index == TileUse::kOutside ? 0 : store.byte_count(tile.index);
    if (count == 0 || count > kMostBytes) continue;
    std::vector<std::uint8_t> stream(count);
    store.read(tile.index, stream);
    return stream;
  }
  return {};
} catch (const ReadError&) {
  return {};  // the read itself will say why
}

// The few threads that feed the kernels would otherwise decode all that they refuse.
bool is_rare_jpeg2000(Bytes stream) try {
  if (!stream.empty()) jpeg2000::read_header(stream);
  return false;
} catch (const jpeg2000::Unsupported&) {
  return true;
} catch (const ReadError&) {
  return false;
}

}  // namespace

std::vector<const BatchDecoder*> decoders_for(const Level& level, gpu::Device device,
                                              const Workload& workload,
                                              const std::string& jpeg_decoder) {
  if (!device.is_gpu()) return {};
  const auto sample = [&] { return sample_stream(level, workload.origins); };
  std::vector<const BatchDecoder*> decoders =
      jpeg_decoders(device, jpeg_decoder, workload.is_cached);
  if (setting("CUCIM_JPEG2000_DECODER", {"kernels", "cpu"}) == "kernels" &&
      !(level.planes.front().encoding.is_jpeg2000() && is_rare_jpeg2000(sample()))) {
    decoders.push_back(&kJpeg2000Kernels);
  }
  if (prefers_lossless_kernels(level, workload, sample)) decoders.push_back(&kLosslessKernels);
  std::erase_if(decoders, [&](const BatchDecoder* decoder) {
    return std::ranges::none_of(level.planes, decoder->takes, &Plane::encoding);
  });
  return decoders;
}

}  // namespace cucim
