#include "decode/decoder_table.h"

#include "decode/jpeg/choice.h"
#include "decode/jpeg2000/decoder.h"
#include "decode/lossless/decoder.h"
#include "support/text.h"

namespace cucim {

std::vector<const BatchDecoder*> decoders_for(const Level& level, gpu::Device device,
                                              std::size_t tile_count,
                                              const std::string& jpeg_decoder, bool is_cached) {
  if (!device.is_gpu()) return {};
  std::vector<const BatchDecoder*> decoders = jpeg_decoders(device, jpeg_decoder, is_cached);
  if (setting("CUCIM_JPEG2000_DECODER", {"kernels", "cpu"}) == "kernels") {
    decoders.push_back(&kJpeg2000Kernels);
  }
  if (prefers_lossless_kernels(level, tile_count, is_cached)) decoders.push_back(&kLosslessKernels);
  std::erase_if(decoders, [&](const BatchDecoder* decoder) {
    return std::ranges::none_of(level.planes, decoder->takes, &Plane::encoding);
  });
  return decoders;
}

}  // namespace cucim
