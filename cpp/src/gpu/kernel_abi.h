// The headers that the host shares with the kernels.
#pragma once

#include <cmath>
#include <cstdint>

namespace cucim::abi {

using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

#define __device__
#include "common/layout.cuh"
#include "jpeg/abi.cuh"
#include "jpeg/encoding_abi.cuh"
#include "jpeg2000/abi.cuh"
#include "lossless/abi.cuh"
#include "pixels/blend.cuh"
#include "pixels/filter_taps.cuh"
#include "pixels/warp_taps.cuh"
#undef __device__

}  // namespace cucim::abi
