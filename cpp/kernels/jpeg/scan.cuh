// Reading Huffman codes from a scan that has been cleared of stuffing and markers.
#pragma once

#include "jpeg/abi.cuh"

// Keeps the next 32 bits at hand. It loads a word before it is needed, so that no code waits.
class BitReader {
 public:
  __device__ BitReader(const u32* words, u32 position)
      : words_(words),
        position_(position),
        high_(words[position / 32]),
        low_(words[position / 32 + 1]),
        ahead_(words[position / 32 + 2]) {}

  __device__ u32 position() const { return position_; }
  __device__ u32 peek() const { return __funnelshift_l(low_, high_, position_); }

  // `count` is below 32.
  __device__ void skip(u32 count) {
    const bool is_in_next_word = position_ % 32 + count >= 32;
    position_ += count;
    // In one branch, the load would go to a spare register and be waited for at once.
    high_ = is_in_next_word ? low_ : high_;
    low_ = is_in_next_word ? ahead_ : low_;
    if (is_in_next_word) ahead_ = words_[position_ / 32 + 2];
  }

 private:
  const u32* words_;
  u32 position_, high_, low_, ahead_;
};

// A JpegSymbol, in a whole register.
struct Symbol {
  u32 packed;

  __device__ u32 bits() const { return packed % (1 << kJpegValueBitsShift); }
  __device__ u32 value_bits() const {
    return packed % (1 << kJpegAdvanceShift) >> kJpegValueBitsShift;
  }
  __device__ u32 advance() const { return packed >> kJpegAdvanceShift; }

  // Values that begin with a zero bit are negative (T.81, F.2.2.1).
  __device__ int value(u32 next_bits) const {
    const u32 all_ones = (1u << value_bits()) - 1;
    const u32 field = next_bits >> (32 - bits()) & all_ones;
    return field > all_ones / 2 ? int(field) : int(field) - int(all_ones);
  }
};

// `Count` of a format's Huffman tables, from table `First` on, held in shared memory.
template <int First, int Count>
struct alignas(16) HuffmanTables {
  JpegSymbol symbols[Count][kJpegTableEntries];
  JpegLongCodes long_codes[Count];

  // The whole block calls this, then waits at a barrier.
  __device__ void load(const JpegFormat& format) {
    const uint4* from = reinterpret_cast<const uint4*>(format.symbols[First]);
    for (u32 i = threadIdx.x; i < sizeof symbols / sizeof(uint4); i += blockDim.x) {
      reinterpret_cast<uint4*>(symbols)[i] = from[i];
    }
    if (threadIdx.x < Count) long_codes[threadIdx.x] = format.long_codes[First + threadIdx.x];
  }

  // Zero for a code that is too long for the table.
  __device__ Symbol short_symbol(u32 table, u32 next_bits) const {
    return {symbols[table][jpeg_table_entry(next_bits >> 16)]};
  }

  __device__ Symbol symbol(u32 table, u32 next_bits) const {
    if (const Symbol found = short_symbol(table, next_bits); found.packed) return found;
    const JpegLongCodes& codes = long_codes[table];
    return {codes.symbols[min((next_bits >> 16) - codes.first_prefix, codes.last_index)]};
  }
};

// Where the blocks of a component lie in an MCU: all the luma, then one of each chroma.
struct McuSlots {
  int first, across, down;

  __device__ McuSlots(const JpegPicture& picture, int component)
      : first(component ? picture.luma_across * picture.luma_down + component - 1 : 0),
        across(component ? 1 : picture.luma_across),
        down(component ? 1 : picture.luma_down) {}

  __device__ int end() const { return first + across * down; }
};
