// First stage of Zstandard (RFC 8878): one thread block decodes the literals and the sequences of
// one block. Each of those streams is serial, but a tile has many blocks, and they need nothing of
// each other that the host has not copied. Literals and sequences take different waves.

#include "lossless/words.cuh"
#include "lossless/zstd_sequence.cuh"

constexpr u32 kSequenceThread = kZstdBlockThreads / 2;
static_assert(kSequenceThread >= kWaveSize);

// Reads from the end of a stream, where the highest bit that is set marks the start.
class BackwardReader {
 public:
  __device__ BackwardReader(const u8* frame, ZstdRange range)
      : stream_(frame + range.offset, range.size),
        position_(stream_.end_bit - __clz(u32(frame[range.offset + range.size - 1]) << 24) - 1) {}

  __device__ bool is_at_end() const { return position_ == stream_.first_bit; }

  // Makes 64 bits ready.
  __device__ void refill() {
    const int word = position_ >> 5;
    const u32 high = stream_[word], middle = stream_[word - 1], low = stream_[word - 2];
    ready_ = u64(__funnelshift_r(middle, high, position_)) << 32 |
             __funnelshift_r(low, middle, position_);
  }

  // `count` is below 32.
  __device__ u32 peek(u32 count) const { return __funnelshift_l(u32(ready_ >> 32), 0, count); }
  __device__ void skip(u32 count) { ready_ <<= count, position_ -= count; }
  __device__ u32 take(u32 count) {
    const u32 value = peek(count);
    skip(count);
    return value;
  }

 private:
  Words stream_;
  int position_;
  u64 ready_ = 0;
};

struct HuffmanEntry {
  u8 symbol, bits;
};

// Symbols are in the order of their weights, and one of weight w has 2^(w - 1) entries.
__device__ void build_huffman_table(const ZstdBlock& block, HuffmanEntry* table) {
  for (u32 symbol = threadIdx.x; symbol < 256; symbol += kZstdBlockThreads) {
    const u32 weight = block.huffman_weights[symbol];
    u32 first = 0;
    for (u32 other = 0; other < 256; ++other) {
      const u32 other_weight = block.huffman_weights[other];
      if (other_weight < weight + (other < symbol)) first += (1u << other_weight) / 2;
    }
    const HuffmanEntry entry{u8(symbol), u8(block.huffman_bits + 1 - weight)};
    for (u32 i = 0; i < (1u << weight) / 2; ++i) table[first + i] = entry;
  }
}

__device__ bool decode_literals(BackwardReader bits, const HuffmanEntry* table, u32 table_bits,
                                u8* literals, u32 count) {
  constexpr u32 kSymbolsForRefill = 64 / kZstdMostHuffmanBits;
  for (u32 first = 0; first < count; first += kSymbolsForRefill) {
    bits.refill();
#pragma unroll
    for (u32 i = 0; i < kSymbolsForRefill; ++i) {
      if (first + i >= count) break;
      const HuffmanEntry entry = table[bits.peek(table_bits)];
      bits.skip(entry.bits);
      literals[first + i] = entry.symbol;
    }
  }
  return bits.is_at_end();
}

// The extra bits of the length symbols that have any. Each symbol's values follow the one before.
constexpr u32 kExactLiteralCounts = 16, kExactMatchLengths = 32;
__constant__ const u8 kLiteralCountBits[] = {1, 1, 1, 1,  2,  2,  3,  3,  4,  6,
                                             7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
__constant__ const u8 kMatchLengthBits[] = {1, 1, 1, 1,  2,  2,  3,  3,  4,  4, 5,
                                            7, 8, 9, 10, 11, 12, 13, 14, 15, 16};

__device__ u32 extra_bits_of(int field, u32 symbol) {
  if (field == kZstdOffset) return symbol;
  if (field == kZstdLiteralCount) {
    return symbol < kExactLiteralCounts ? 0 : kLiteralCountBits[symbol - kExactLiteralCounts];
  }
  return symbol < kExactMatchLengths ? 0 : kMatchLengthBits[symbol - kExactMatchLengths];
}

using FseTables = FseState[kZstdFields][1 << kZstdMostFseBits];

__device__ void build_sequence_tables(const ZstdBlock& block, FseTables& tables) {
  __shared__ u16 ranks[kZstdFields][kZstdMostFseSymbols];
  if (const u32 field = threadIdx.x; field < kZstdFields) {
    build_fse_table(block.field_codes[field], tables[field], ranks[field]);
  }
  __syncthreads();
  for (int field = 0; field < kZstdFields; ++field) {
    for (u32 i = threadIdx.x; i < 1u << block.field_codes[field].bits; i += kZstdBlockThreads) {
      FseState& state = tables[field][i];
      u32 value = field == kZstdLiteralCount ? 0 : field == kZstdOffset ? 1 : 3;
      for (u32 lower = 0; lower < state.value; ++lower) value += 1u << extra_bits_of(field, lower);
      state.extra_bits = u8(extra_bits_of(field, state.value));
      state.value = value;
    }
  }
}

struct SequenceTotals {
  u64 literals, matched;
  RecentOffsets recent;
};

__device__ bool decode_sequences(const Piece& piece, const ZstdBlock& block,
                                 const FseTables& tables, SequenceTotals& totals) {
  u64* const sequences = piece.zstd.sequences + block.first_sequence;
  const u32 count = block.sequence_count;
  BackwardReader bits(piece.source, block.sequence_stream);
  bits.refill();
  const auto first_state = [&](int field) {
    return tables[field][bits.take(block.field_codes[field].bits)];
  };
  const auto next_state = [&](int field, const FseState& state) {
    return tables[field][state.next_base + bits.take(state.next_bits)];
  };
  FseState literals = first_state(kZstdLiteralCount);
  FseState offset = first_state(kZstdOffset);
  FseState match = first_state(kZstdMatchLength);
  bits.refill();
  for (u32 i = 0; i < count; ++i) {
    const u32 offset_value = offset.value + bits.take(offset.extra_bits);
    const u32 match_length = match.value + bits.take(match.extra_bits);
    const u32 literal_count = literals.value + bits.take(literals.extra_bits);
    if (i + 1 < count) {
      const int extra_bits = offset.extra_bits + match.extra_bits + literals.extra_bits;
      if (extra_bits > 64 - kZstdFields * kZstdMostFseBits) bits.refill();
      literals = next_state(kZstdLiteralCount, literals);
      match = next_state(kZstdMatchLength, match);
      offset = next_state(kZstdOffset, offset);
      bits.refill();
    }
    const u32 distance = totals.recent.use(offset_value, literal_count > 0);
    sequences[i] = Sequence{literal_count, match_length, distance}.packed();
    totals.literals += literal_count;
    totals.matched += match_length;
  }
  return bits.is_at_end();
}

// With the last one, for the literals that are left over.
__device__ bool write_sequences(const Piece& piece, ZstdBlock& block, const FseTables& tables) {
  SequenceTotals totals{0, 0, RecentOffsets::inherited()};
  if (block.sequence_count > 0 && !decode_sequences(piece, block, tables, totals)) return false;
  piece.zstd.sequences[block.first_sequence + block.sequence_count] =
      Sequence{block.literal_count - u32(totals.literals), 0, 0}.packed();
  block.recent_offsets[0] = totals.recent.first;
  block.recent_offsets[1] = totals.recent.second;
  block.recent_offsets[2] = totals.recent.third;
  return totals.literals <= block.literal_count &&
         block.literal_count + totals.matched <= piece.zstd.most_block_bytes;
}

extern "C" __global__ void __launch_bounds__(kZstdBlockThreads)
    decode_zstd_blocks(const Piece* pieces) {
  __shared__ HuffmanEntry huffman_table[1 << kZstdMostHuffmanBits];
  __shared__ FseTables sequence_tables;
  const Piece& piece = pieces[blockIdx.x];
  if (blockIdx.y >= piece.zstd.block_count) return;
  ZstdBlock& block = piece.zstd.blocks[blockIdx.y];
  u8* const literals = piece.zstd.literals + block.first_literal;
  const u32 count = block.literal_count;
  const u32 streams = block.literal_coding == ZstdLiterals::four_streams ? 4
                      : block.literal_coding == ZstdLiterals::one_stream ? 1
                                                                         : 0;
  if (streams > 0) {
    build_huffman_table(block, huffman_table);
  } else {
    const u8* const stored = piece.source + block.literal_streams[0].offset;
    const u32 step = block.literal_coding == ZstdLiterals::raw;
#pragma unroll 8
    for (u32 i = threadIdx.x; i < count; i += kZstdBlockThreads)
      literals[i] = __ldg(stored + i * step);
  }
  if (block.sequence_count > 0) build_sequence_tables(block, sequence_tables);
  __syncthreads();

  bool is_sound = true;
  if (threadIdx.x < streams) {
    const u32 each = (count + streams - 1) / streams, first = threadIdx.x * each;
    is_sound = decode_literals({piece.source, block.literal_streams[threadIdx.x]}, huffman_table,
                               block.huffman_bits, literals + first, min(each, count - first));
  }
  if (threadIdx.x == kSequenceThread) is_sound = write_sequences(piece, block, sequence_tables);
  if (!is_sound) block.is_damaged = true;
}
