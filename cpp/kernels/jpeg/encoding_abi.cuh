// What the host hands to the kernels that encode JPEG. Both compile this file.
#pragma once

// The code in the high half, and its length in the low.
using JpegCode = u32;

struct JpegComponentTables {
  JpegCode dc[16], ac[256];
  u16 quantisers[64];  // by place in the block
};

struct JpegTables {
  JpegComponentTables components[3];
  u8 zigzag[64];
};

// How every tile of a launch is encoded.
struct JpegRecipe {
  const JpegTables* tables;
  i64 row_bytes;
  i32 pixel_bytes, width, height, component_count;
  i32 luma_side;  // luma samples for each chroma sample, on both axes: 1 or 2

  __device__ int blocks_in_mcu() const { return luma_side * luma_side + component_count - 1; }
  __device__ int mcus_across() const { return (width + 8 * luma_side - 1) / (8 * luma_side); }
  __device__ int block_count() const {
    return mcus_across() * ((height + 8 * luma_side - 1) / (8 * luma_side)) * blocks_in_mcu();
  }
};

// A coefficient takes at most a code of 16 bits and a value of 11.
constexpr int kMostJpegWordsInBlock = 64 * (16 + 11) / 32;

struct JpegScan {
  const u8* pixels;
  i32 valid_width, valid_height;  // the last of these pixels are repeated to fill the tile
  u32* words;                     // the scan with no stuffing, highest bit first
  u32 byte_count;                 // in `words`
  u32* host_stuffed_bytes;        // in pinned memory
};

__device__ inline u32 count_full_bytes(u32 word) {
  u32 count = 0;
  for (int shift = 0; shift < 32; shift += 8) count += (word >> shift & 0xFF) == 0xFF;
  return count;
}

constexpr int kEncodeJpegThreads = 192;  // whole MCUs of any kind, and whole waves
constexpr int kStuffJpegThreads = 256;
