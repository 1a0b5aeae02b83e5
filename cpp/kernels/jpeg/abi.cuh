// What the host hands to the JPEG kernels. Both compile this file.
#pragma once

// The decoded samples of one JPEG component, from (left, top) on.
struct JpegPlane {
  u8* samples;
  i32 pitch, left, top;
};

struct JpegPicture {
  JpegPlane planes[3];
  i32 width, height, component_count;
  i32 luma_across, luma_down;  // luma samples for each chroma sample: 1 or 2
  i32 is_ycbcr;
};

struct JpegPlacement {
  u8* target;
  const JpegPicture* picture;
  i32 x, y, width, height;
};

// All that one Huffman code means. From the lowest bit: the bits of the code and the value after
// it, the bits of the value alone, and the advance in zigzag order. Bit-fields would say the same,
// and cost the innermost loop a quarter more instructions.
using JpegSymbol = u16;
constexpr int kJpegValueBitsShift = 5, kJpegAdvanceShift = 9;
constexpr int kJpegEndOfBlock = 64;
constexpr int kJpegInvalidValueBits = 15;  // marks bit patterns that are no code

__device__ constexpr JpegSymbol jpeg_symbol(u32 bits, u32 value_bits, u32 advance) {
  return JpegSymbol(bits | value_bits << kJpegValueBitsShift | advance << kJpegAdvanceShift);
}

// Codes are handed out in order of length, so the long ones begin with many ones. A table has an
// entry for each 9-bit prefix up to the tail, and from there on for each 16-bit prefix. The tail
// holds all the long codes of the usual tables.
constexpr int kJpegShortCodeBits = 9, kJpegTailPrefixes = 640, kJpegTableEntries = 1152;
constexpr int kJpegTailStart = (1 << 16) - kJpegTailPrefixes;

template <int ShortBits = kJpegShortCodeBits>
__device__ int jpeg_table_entry(int prefix) {
  constexpr int kShift = 16 - ShortBits;
  const int coarse = prefix >> kShift, fine = prefix - kJpegTailStart + (kJpegTailStart >> kShift);
  return coarse > fine ? coarse : fine;
}

constexpr int kJpegFirstAcTable = 2, kJpegTables = 4;  // two for DC, then two for AC

// Codes longer than kJpegShortCodeBits, by their 16-bit prefix. The last symbol is invalid.
struct JpegLongCodes {
  const JpegSymbol* symbols;
  u32 first_prefix, last_index;
};

// What the tiles that have the same JPEG header share.
struct alignas(16) JpegFormat {
  JpegSymbol symbols[kJpegTables][kJpegTableEntries];  // zero for a long code before the tail
  JpegLongCodes long_codes[kJpegTables];
  u32 coefficients[3][64];  // by zigzag index: the quantiser << 8 | the place in the block
  i32 mcus_across, mcu_count, blocks_in_mcu;
  i32 mcus_in_interval, interval_count;  // between restart markers; one interval if there are none
  u32 dc_choice, ac_choice;              // bit n: the table for block n of an MCU
  i32 choice_period;                     // 1 if all blocks use the same tables
};

// The 8x8 blocks of one component that are needed, from the plane's left and top.
struct JpegWindow {
  i32 across, block_count;
};

// How far a tile has come. One from the cache starts further on.
enum class JpegProgress : u32 {
  stored,
  unstuffed,
  indexed,  // which means that the scan holds exactly its blocks, and only valid codes
};

struct JpegTile {
  const JpegFormat* format;
  const u8* scan;
  u32 scan_bytes;
  JpegProgress progress;
  u8* host_refusal;    // in pinned memory; a kernel sets it to leave the tile to the next decoder
  u32* words;          // the scan with no stuffing or markers, highest bit first
  u32* interval_ends;  // in bits
  u32* ac_starts;      // for each block, the bit after its DC value
  i16* dc_sums;  // for each block, its component's DC differences summed from the tile's start
  JpegWindow windows[3];
  JpegPicture picture;
  u32 slots_tried;  // by the thread blocks of index_jpeg
};
constexpr int kJpegSpareWords = 4;  // after the scan, for readers that look ahead

// A place between two codes.
struct JpegCursor {
  u32 bit;
  u16 slot, zigzag;  // which block of the MCU, and which of its coefficients
};

// What one thread finds in its part of a scan, if that really starts at `start`.
struct JpegStretch {
  JpegCursor start, end;
  u32 blocks;
};

constexpr int kLeastIndexJpegThreads = 256, kMostIndexJpegThreads = 1024;
constexpr u32 kLeastJpegStretchBits = 512;  // shorter ones would seldom fall in step
constexpr int kDecodeJpegThreads = 128;
