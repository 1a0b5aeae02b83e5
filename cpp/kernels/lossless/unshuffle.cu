// Undoes Blosc's shuffles, and the regrouping of bytes in TIFF's floating-point predictor. One
// thread gathers one byte. blockIdx.x picks the tile.

#include "lossless/abi.cuh"

__device__ __forceinline__ u32 gather_byte(const u8* block, u32 block_bytes, u32 at,
                                           const Shuffling& shuffling) {
  const u32 width = shuffling.element_bytes, count = block_bytes / width;
  const u32 element = at / width, byte = at % width;
  // A part of an element at the end is left as it is, and so are bits that do not fill bytes.
  if (element >= count || (shuffling.kind == Shuffle::bits && count % 8 != 0)) return block[at];
  if (shuffling.kind == Shuffle::bytes) return block[byte * count + element];
  if (shuffling.kind == Shuffle::bytes_from_last)
    return block[(width - 1 - byte) * count + element];
  u32 value = 0;
#pragma unroll
  for (u32 bit = 0; bit < 8; ++bit) {
    value |= (block[byte * count + bit * (count / 8) + element / 8] >> element % 8 & 1) << bit;
  }
  return value;
}

extern "C" __global__ void __launch_bounds__(kRearrangeThreads)
    unshuffle(const ShuffledBytes* tiles) {
  const ShuffledBytes tile = tiles[blockIdx.x];
  const u32 block_bytes = tile.shuffling.block_bytes, stride = gridDim.y * kRearrangeThreads;
  for (u32 at = blockIdx.y * kRearrangeThreads + threadIdx.x; at < tile.size; at += stride) {
    const u32 block = at / block_bytes * block_bytes;
    tile.target[at] = u8(gather_byte(tile.source + block, min(block_bytes, tile.size - block),
                                     at - block, tile.shuffling));
  }
}
