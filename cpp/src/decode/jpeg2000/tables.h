#pragma once

#include "codec/jpeg2000_layout.h"
#include "gpu/kernel_abi.h"

namespace cucim {

// The probability estimates and context rules of T.800, in the form that the kernel looks up.
const abi::BlockTables& block_tables();

// Which of the significance tables a band uses. The two that are low across share one.
inline abi::u32 orientation_of(jpeg2000::Band band) {
  return band.is_high_x ? 1 + band.is_high_y : 0;
}

}  // namespace cucim
