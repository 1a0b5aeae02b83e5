// What the decoders share for their last stage, which writes rectangles into the result.
#pragma once

#include "cucim/codec/encoding.h"
#include "gpu/kernel_abi.h"
#include "gpu/workspace.h"

namespace cucim {

// The launch that covers `count` rectangles of at most `height` rows.
inline gpu::LaunchShape placing_shape(std::size_t count, std::int64_t height) {
  const std::int64_t bands =
      std::min<std::int64_t>(divide_up(height, abi::kPlaceRowsPerBlock), 1024);
  return {unsigned(count), unsigned(bands), abi::kPlaceBlockWidth, abi::kPlaceBlockHeight};
}

// For a tile's own pixels, as the device's cache keeps them.
abi::Layout layout_as_decoded(gpu::Workspace& workspace, const Encoding& encoding);

// Queues the copies, if there are any.
void place_samples(gpu::Workspace& workspace, const std::vector<abi::SamplePlacement>& placements,
                   const abi::Layout& layout, std::uint8_t fill = 0);

}  // namespace cucim
