// What can be done to pixels after they are read, on the device that holds them. Each step has
// finished when it returns. `workers` is for the host, where zero means every CPU.
#pragma once

#include "cucim/plan/pixels.h"
#include "gpu/kernel_abi.h"

namespace cucim {

// Throws std::invalid_argument for the types that resample() does not take.
void check_resamplable(SampleType type);

void resample(const Pixels& source, const Pixels& target,
              const std::vector<abi::ResampleBlock>& blocks, std::uint8_t fill, int workers);

void warp(const Pixels& source, const Pixels& target, const std::vector<abi::WarpBlock>& blocks,
          const std::vector<abi::WarpKnot>& knots, bool blends, std::uint8_t fill, int workers);

void blend(const Pixels& source, const Pixels& target, const std::vector<abi::BlendBlock>& blocks,
           const std::vector<abi::BlendPiece>& pieces, std::uint8_t fill, int workers);

void recolour(const Pixels& pixels, const std::uint8_t* table, int workers);

}  // namespace cucim
