// kernels/abi.cuh, for the host.
#pragma once

#include <cstdint>

namespace cucim::abi {

using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;

#include "../../kernels/abi.cuh"

}  // namespace cucim::abi
