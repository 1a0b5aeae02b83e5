#pragma once

// Bytes at any address, as the aligned words that hold them. Bits count from the first word's
// lowest. A word outside the range reads as the nearest inside, so damage cannot lead a read
// astray.
struct Words {
  const u32* words;
  int first_bit, end_bit;

  __device__ Words(const u8* bytes, u32 count)
      : words(reinterpret_cast<const u32*>(reinterpret_cast<u64>(bytes) & ~3ull)),
        first_bit(8 * int(reinterpret_cast<u64>(bytes) & 3)),
        end_bit(first_bit + 8 * count) {}

  __device__ u32 operator[](int index) const {
    return __ldg(words + max(0, min(index, (end_bit - 1) >> 5)));
  }
};
