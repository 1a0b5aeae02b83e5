// What the first Zstandard kernel leaves for the second.
#pragma once

#include "lossless/abi.cuh"

// A block can repeat offsets of the blocks before it, which are decoded at the same time. Until
// they are known, such an offset is the number of the one inherited, and a change to it.
constexpr u32 kInheritedShift = 26, kLargestOffset = (1 << kInheritedShift) - 1;
constexpr u32 kUnchanged = 1 << (kInheritedShift - 1);
static_assert(kLargestOffset > kMostStreamBytes, "an offset that is cut to this stays invalid");

// The latest first.
struct RecentOffsets {
  u32 first, second, third;

  __device__ static RecentOffsets inherited() {
    return {(1 << kInheritedShift) + kUnchanged, (2 << kInheritedShift) + kUnchanged,
            (3 << kInheritedShift) + kUnchanged};
  }

  // An offset in the block that inherits these.
  __device__ u32 resolve(u32 offset) const {
    const u32 which = offset >> kInheritedShift, change = (offset & kLargestOffset) - kUnchanged;
    return which == 0 ? offset : (which == 1 ? first : which == 2 ? second : third) + change;
  }

  // The offset that a sequence's value stands for, which becomes the latest (RFC 8878, 3.1.1.5).
  __device__ u32 use(u32 value, bool has_literals) {
    const u32 choice = value - has_literals;
    const u32 repeated = choice == 0   ? first
                         : choice == 1 ? second
                         : choice == 2 ? third
                                       : first - 1;
    const u32 offset = value > 3 ? min(value - 3, kLargestOffset) : repeated;
    third = choice >= 2 ? second : third;
    second = choice >= 1 ? first : second;
    return first = offset;
  }
};

struct Sequence {
  static constexpr u32 kLengthBits = 18, kLengthMask = (1 << kLengthBits) - 1;

  u32 literal_count, match_length, offset;

  __device__ u64 packed() const {
    return literal_count | u64(match_length) << kLengthBits | u64(offset) << 2 * kLengthBits;
  }
  __device__ static Sequence from(u64 packed) {
    return {u32(packed) & kLengthMask, u32(packed >> kLengthBits) & kLengthMask,
            u32(packed >> 2 * kLengthBits)};
  }
};
