// Rows of booleans as 32-bit words: bit i of word w is the pixel in column 32 w + i.

#include "lattice.cuh"

constexpr int kWordBits = 32;

// The lowest `count` bits, for any count.
__device__ __forceinline__ u32 low_bits(i64 count) {
  return count >= kWordBits ? ~0u : count <= 0 ? 0u : (1u << count) - 1;
}

// Clears the lowest set bit, and tells which it was.
__device__ __forceinline__ int take_lowest(u32& bits) {
  const int bit = __ffs(bits) - 1;
  bits &= bits - 1;
  return bit;
}

// One bit for each byte that is not zero.
__device__ __forceinline__ u32 nibble_of(u32 bytes) {
  const u32 tops = (((bytes & 0x7f7f7f7fu) + 0x7f7f7f7fu) | bytes) & 0x80808080u;
  return tops * 0x00204081u >> 28;
}

__device__ __forceinline__ u32 bytes_of(u32 nibble) {
  return (nibble & 15) * 0x00204081u & 0x01010101u;
}

// Packs the first `room` pixels at most.
__device__ inline u32 pack_word(const u8* pixels, i64 room) {
  u32 word = 0;
  const int skew = u64(pixels) % 4;
  if (room < kWordBits) {
#pragma unroll 1
    for (int bit = 0; bit < room; ++bit) word |= u32(pixels[bit] != 0) << bit;
  } else if (holds_bundle<u8, kWordBits>(pixels)) {
    const auto quads = *reinterpret_cast<const Bundle<u32, 8>*>(pixels);
    for (int quad = 0; quad < 8; ++quad) word |= nibble_of(quads[quad]) << 4 * quad;
  } else {
    const int head = 4 - skew;
    const u32* quads = reinterpret_cast<const u32*>(pixels + head);
    for (int quad = 0; quad < 7; ++quad) word |= nibble_of(quads[quad]) << (head + 4 * quad);
    for (int i = 0; i < 4; ++i) {
      const int bit = i < head ? i : 28 + i;
      word |= u32(pixels[bit] != 0) << bit;
    }
  }
  return word;
}

__device__ inline void unpack_word(u32 word, u8* pixels, i64 room) {
  const int skew = u64(pixels) % 4;
  if (room < kWordBits) {
#pragma unroll 1
    for (int bit = 0; bit < room; ++bit) pixels[bit] = word >> bit & 1;
  } else if (holds_bundle<u8, kWordBits>(pixels)) {
    Bundle<u32, 8> quads;
    for (int quad = 0; quad < 8; ++quad) quads[quad] = bytes_of(word >> 4 * quad);
    *reinterpret_cast<Bundle<u32, 8>*>(pixels) = quads;
  } else {
    const int head = 4 - skew;
    u32* quads = reinterpret_cast<u32*>(pixels + head);
    for (int quad = 0; quad < 7; ++quad) quads[quad] = bytes_of(word >> (head + 4 * quad));
    for (int i = 0; i < 4; ++i) {
      const int bit = i < head ? i : 28 + i;
      pixels[bit] = word >> bit & 1;
    }
  }
}
