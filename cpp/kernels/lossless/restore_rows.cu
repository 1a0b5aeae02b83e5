// Puts samples into the machine's byte order, and adds up the differences that a predictor left.
// It works in place, with a wave for each row. blockIdx.x picks the tile.

#include "lossless/abi.cuh"
#include "lossless/sums.cuh"

template <class Sample>
__device__ __forceinline__ Sample with_bytes_reversed(Sample sample) {
  const u64 wide = sample;
  const u64 reversed =
      u64(__byte_perm(u32(wide), 0, 0x0123)) << 32 | __byte_perm(u32(wide >> 32), 0, 0x0123);
  return Sample(reversed >> (64 - 8 * sizeof(Sample)));
}

template <class Sample, class Sum>
__device__ void restore(const StoredRows& rows, const RowFormat& format) {
  constexpr u32 kWaves = kRearrangeThreads / kWaveSize;
  for (u32 y = blockIdx.y * kWaves + threadIdx.x / kWaveSize; y < rows.count;
       y += gridDim.y * kWaves) {
    Sample* const row = reinterpret_cast<Sample*>(rows.first) + y * format.pixels * format.samples;
    for (u32 sample = 0; sample < format.samples; ++sample) {
      Sum carried = 0;
      for (u32 left = 0; left < format.pixels; left += kWaveSize) {
        const u32 x = left + lane_in_wave(), at = x * format.samples + sample;
        const Sample stored = x < format.pixels ? row[at] : 0;
        Sum value = format.is_big_endian ? with_bytes_reversed(stored) : stored;
        if (format.holds_differences) {
          value = carried + sum_up_to_lane(value);
          carried = wave_read(value, kWaveSize - 1);
        }
        if (x < format.pixels) row[at] = Sample(value);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(kRearrangeThreads)
    restore_rows(const StoredRows* tiles, RowFormat format) {
  const StoredRows rows = tiles[blockIdx.x];
  if (format.sample_bytes == 1) restore<u8, u32>(rows, format);
  if (format.sample_bytes == 2) restore<u16, u32>(rows, format);
  if (format.sample_bytes == 4) restore<u32, u32>(rows, format);
  if (format.sample_bytes == 8) restore<u64, u64>(rows, format);
}
