// Last stage of JPEG encoding: one thread block writes a scan as bytes, with a zero after each
// 0xFF.

#include "jpeg/encoding_abi.cuh"

extern "C" __global__ void __launch_bounds__(kStuffJpegThreads)
    stuff_jpeg(const JpegScan* scans, u8* const* targets) {
  const JpegScan scan = scans[blockIdx.x];
  u8* target = targets[blockIdx.x];
  for (u32 first = 0; first < scan.byte_count; first += 4 * kStuffJpegThreads) {
    const u32 start = first + 4 * threadIdx.x;
    const u32 word = start < scan.byte_count ? scan.words[start / 4] : 0;
    const PrefixSum<u32> zeros = block_prefix_sum<kStuffJpegThreads>(count_full_bytes(word));
    u8* own = target + start + zeros.before;
    for (u32 i = 0; i < 4 && start + i < scan.byte_count; ++i) {
      const u8 byte = u8(word >> (24 - 8 * i));
      *own++ = byte;
      if (byte == 0xFF) *own++ = 0;
    }
    target += zeros.total;
  }
}
