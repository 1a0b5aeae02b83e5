// The headers of a Zstandard frame (RFC 8878), as the host has read them for the kernels.
#pragma once

constexpr int kZstdMostHuffmanBits = 11, kZstdMostFseBits = 9, kZstdMostFseSymbols = 53;
constexpr i16 kZstdRareSymbol = -1;  // has one state, at the end of the table

// How many of a table's 2^bits states each symbol has.
struct FseCounts {
  i16 counts[kZstdMostFseSymbols];
  i16 bits;
};

// The next state is `next_base` plus that many bits of the stream.
struct alignas(8) FseState {
  u16 next_base;
  u8 next_bits;
  u8 extra_bits;
  u32 value;  // the symbol, until a caller puts what it stands for here and in `extra_bits`
};

// RFC 8878, 4.1.1. `ranks` is scratch memory, with a place for each symbol.
__device__ inline void build_fse_table(const FseCounts& code, FseState* states, u16* ranks) {
  const u32 size = 1u << code.bits, step = size / 2 + size / 8 + 3;
  u32 common_states = size, at = 0;
  for (u32 symbol = 0; symbol < kZstdMostFseSymbols; ++symbol) {
    const bool is_rare = code.counts[symbol] == kZstdRareSymbol;
    if (is_rare) states[--common_states].value = symbol;
    ranks[symbol] = is_rare ? 1 : code.counts[symbol];
  }
  for (u32 symbol = 0; symbol < kZstdMostFseSymbols; ++symbol) {
    for (int left = code.counts[symbol]; left > 0; at = (at + step) & (size - 1)) {
      if (at < common_states) states[at].value = symbol, --left;
    }
  }
  for (FseState* state = states; state < states + size; ++state) {
    const u32 rank = ranks[state->value]++;
    u8 bits = 0;
    while (rank << bits < size) ++bits;
    state->next_bits = bits;
    state->next_base = u16((rank << bits) - size);
  }
}

// In bytes from the start of the frame.
struct ZstdRange {
  u32 offset, size;
};

enum class ZstdLiterals : u32 { raw, one_byte_repeated, one_stream, four_streams };

// A sequence is a run of literals, and then a match. Its three numbers have codes in this order.
constexpr int kZstdLiteralCount = 0, kZstdOffset = 1, kZstdMatchLength = 2, kZstdFields = 3;

// Raw and run-length blocks are given as literals with no sequences.
struct ZstdBlock {
  ZstdLiterals literal_coding;
  ZstdRange literal_streams[4], sequence_stream;
  u32 first_literal, literal_count;
  u32 first_sequence, sequence_count;  // one more follows, for the literals that are left over
  u32 huffman_bits;
  u8 huffman_weights[256];
  FseCounts field_codes[kZstdFields];
  // From the first kernel, for the second.
  u32 is_damaged, recent_offsets[3];
};

struct ZstdFrame {
  ZstdBlock* blocks;
  u8* literals;
  u64* sequences;
  u32 block_count, most_block_bytes;
};

constexpr int kZstdBlockThreads = 128;
