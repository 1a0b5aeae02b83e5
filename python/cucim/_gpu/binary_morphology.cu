// Erosion and dilation on bit-packed rows. Each row carries a margin of words on both sides that
// holds the border, so the inner loop never looks at a column number.

#include "bit_rows.cuh"
#include "lattice.cuh"

struct PackedRows {
  i64 rows, width;
  i64 margin, pitch;  // in words

  __device__ i64 words() const { return pitch - 2 * margin; }
  __device__ i64 index(i64 row, i64 word) const { return row * pitch + margin + word; }
};

struct Outside {
  Border border;
  u32 constant;  // all bits alike
  int reach;     // columns further out than this are never read
};

// The bits of `word` that lie outside the image, from `pixel(column)`.
template <class Read>
__device__ u32 border_bits(i64 word, i64 width, Outside outside, Read pixel) {
  const i64 first = word * kWordBits;
  const u32 within_reach =
      low_bits(width + outside.reach - first) & ~low_bits(-outside.reach - first);
  u32 wanted = within_reach & ~(word < 0 ? 0u : low_bits(width - first));
  if (outside.border == Border::constant) return wanted & outside.constant;
  u32 bits = 0;
  while (wanted) {
    const int bit = take_lowest(wanted);
    bits |= u32(pixel(border_index(first + bit, width, outside.border))) << bit;
  }
  return bits;
}

// Like `extend`, a template only so that it is not compiled along with every other kernel.
template <class Byte>
__global__ void pack(const Byte* image, u32* bits, PackedRows packed, Outside outside) {
  for (const i64 index : Share{packed.rows * packed.pitch}) {
    i64 row_number = index;
    const i64 word = split_off(row_number, packed.pitch) - packed.margin;
    const Byte* row = image + row_number * packed.width;
    const i64 room = packed.width - word * kWordBits;
    u32 value = word >= 0 && room > 0 ? pack_word(row + word * kWordBits, room) : 0;
    if (word < 0 || room < kWordBits) {
      value |= border_bits(word, packed.width, outside, [&](i64 x) { return row[x] != 0; });
    }
    bits[index] = value;
  }
}

// Rewrites the margins and the spare bits of each row's last word. Pixels keep their values, so
// reading a word that another thread is rewriting is harmless.
template <class Word>
__global__ void extend(Word* bits, PackedRows packed, Outside outside) {
  const i64 per_row = 2 * packed.margin + 1;
  for (const i64 index : Share{packed.rows * per_row}) {
    i64 row_number = index;
    const i64 slot = split_off(row_number, per_row) - packed.margin;
    const i64 word = slot < 0 ? slot : packed.words() - 1 + slot;
    Word* row = bits + packed.index(row_number, 0);
    const u32 kept = slot == 0 ? row[word] & low_bits(packed.width - word * kWordBits) : 0;
    row[word] = kept | border_bits(word, packed.width, outside,
                                   [&](i64 x) { return row[x / kWordBits] >> x % kWordBits & 1; });
  }
}

// A horizontal run of the footprint, at most a word long.
template <int N>
struct Run {
  int row_step[N];
  int start, length;
};

// Bit i tells whether any of bits i to i + length - 1 is set.
__device__ __forceinline__ u32 any_within(u32 low, u32 high, int length) {
  int covered = 1;
#pragma unroll
  for (int doubling = 0; doubling < 5 && 2 * covered <= length; ++doubling, covered *= 2) {
    low |= __funnelshift_r(low, high, covered);
    high |= high >> covered;
  }
  return low | __funnelshift_r(low, high, length - covered);
}

// Dilates, or with all bits of `flip` set erodes. Writes words, or else pixels.
template <int N>
__global__ void sweep(const u32* __restrict__ bits, u32* out_bits, u8* out_pixels, Lattice<N> rows,
                      PackedRows packed, const Run<N>* __restrict__ runs, int run_count,
                      Outside outside, u32 flip) {
  for (i64 row : Share{packed.rows * packed.words()}) {
    const i64 word = split_off(row, packed.words());
    const Coordinates<N> here = rows.point(row);
    u32 hit = 0;
#pragma unroll 1
    for (int which = 0; which < run_count; ++which) {
      const Run<N> run = runs[which];
      const i64 other = rows.extended(here, run.row_step, outside.border);
      if (other < 0) {
        hit |= outside.constant ^ flip;
        continue;
      }
      const u32* from = bits + packed.index(other, word + (run.start >> 5));
      const u32 a = from[0] ^ flip, b = from[1] ^ flip, c = from[2] ^ flip;
      hit |= any_within(__funnelshift_r(a, b, run.start), __funnelshift_r(b, c, run.start),
                        run.length);
    }
    const i64 column = word * kWordBits;
    if (out_bits) {
      out_bits[packed.index(row, word)] = hit ^ flip;
    } else {
      unpack_word(hit ^ flip, out_pixels + row * packed.width + column, packed.width - column);
    }
  }
}
