// Clears a scan of its byte stuffing and restart markers. A whole thread block does one scan.
#pragma once

#include "jpeg/abi.cuh"

__device__ PrefixSum<u32> sum_over_threads(u32 value) {
  return block_prefix_sum<kMostIndexJpegThreads>(value, blockDim.x);
}

// Sixteen bytes of the stored scan, sorted by what they are. Bit n of a mask is for byte n.
struct Piece {
  u32 words[4];
  u32 data = 0, markers = 0;

  __device__ u32 byte(int index) const { return words[index / 4] >> index % 4 * 8 & 0xFF; }

  // `start` is where the piece lies in the scan, chosen to make the load aligned.
  __device__ Piece(const u8* scan, int start, int scan_bytes) : words{0, 0, 0, 0} {
    if (start >= scan_bytes) return;
    const uint4 loaded = *reinterpret_cast<const uint4*>(scan + start);
    words[0] = loaded.x, words[1] = loaded.y, words[2] = loaded.z, words[3] = loaded.w;
    u32 escapes = 0, zeros = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      escapes |= u32(byte(i) == 0xFF) << i;
      zeros |= u32(byte(i) == 0) << i;
    }
    const u32 inside = (0xFFFFu >> max(0, start + 16 - scan_bytes)) & (0xFFFFu << max(0, -start));
    escapes &= inside;
    const u32 escaped = escapes << 1 | u32(start > 0 && scan[start - 1] == 0xFF);
    const u32 before_zero = zeros >> 1 | u32(start + 16 < scan_bytes && scan[start + 16] == 0)
                                             << 15;
    data = inside & ((~escapes & ~escaped) | (escapes & before_zero));
    markers = inside & escaped & ~escapes & ~zeros;
  }
};

// Fills tile.words and tile.interval_ends. Returns whether the markers are the expected ones.
__device__ bool unstuff(const JpegTile& tile, u32 interval_count) {
  u8* const clean = reinterpret_cast<u8*>(tile.words);
  constexpr u32 kHighestByteFirst = 3;
  u32 bytes_done = 0, markers_done = 0;
  bool is_odd = false;
  const int scan_bytes = tile.scan_bytes;
  for (int first = -int(u64(tile.scan) % 16); first < scan_bytes; first += 16 * int(blockDim.x)) {
    const Piece piece(tile.scan, first + 16 * threadIdx.x, scan_bytes);
    const auto sums = sum_over_threads(__popc(piece.markers) << 16 | __popc(piece.data));
    u32 at = bytes_done + (sums.before & 0xFFFF), marker = markers_done + (sums.before >> 16);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (piece.data >> i & 1) clean[at++ ^ kHighestByteFirst] = u8(piece.byte(i));
      if (piece.markers >> i & 1) {
        is_odd |= piece.byte(i) != 0xD0 + marker % 8;
        if (marker < interval_count - 1) tile.interval_ends[marker] = 8 * at;
        ++marker;
      }
    }
    bytes_done += sums.total & 0xFFFF;
    markers_done += sums.total >> 16;
  }
  const u32 spare = bytes_done + threadIdx.x;
  if (spare < (bytes_done / 4 + kJpegSpareWords) * 4) clean[spare ^ kHighestByteFirst] = 0;
  if (threadIdx.x == 0) tile.interval_ends[interval_count - 1] = 8 * bytes_done;
  if (__syncthreads_or(is_odd || markers_done != interval_count - 1)) return false;

  for (u32 i = threadIdx.x; i < interval_count; i += blockDim.x) {
    is_odd |= tile.interval_ends[i] == (i ? tile.interval_ends[i - 1] : 0);
  }
  return !__syncthreads_or(is_odd);
}
