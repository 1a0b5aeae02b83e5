#include "decode/placing.h"

namespace cucim {

abi::Layout layout_as_decoded(gpu::Workspace& workspace, const Encoding& encoding) {
  std::vector<abi::Route> routes;
  for (abi::u16 i = 0; i < encoding.samples; ++i) routes.push_back({i, i});
  return {0,
          workspace.stage_copy(routes),
          encoding.samples,
          encoding.decoded_pixel_bytes(),
          encoding.sample_bytes(),
          0};
}

void place_samples(gpu::Workspace& workspace, const std::vector<abi::SamplePlacement>& placements,
                   const abi::Layout& layout, std::uint8_t fill) {
  if (placements.empty()) return;
  const int tallest = std::ranges::max(placements, {}, &abi::SamplePlacement::height).height;
  workspace.launch("place_samples", placing_shape(placements.size(), tallest),
                   workspace.stage_copy(placements), layout, abi::u32(fill));
}

}  // namespace cucim
