// Deflate's bits and Huffman codes (RFC 1951).
#pragma once

#include "lossless/abi.cuh"
#include "lossless/words.cuh"

// Keeps the next 32 bits at hand, the first of them lowest.
class LowBitReader {
 public:
  __device__ LowBitReader(const Words& stream, u32 position)
      : stream_(stream),
        position_(position),
        low_(stream[position / 32]),
        high_(stream[position / 32 + 1]),
        ahead_(stream[position / 32 + 2]) {}

  __device__ u32 position() const { return position_; }
  __device__ u32 peek() const { return __funnelshift_r(low_, high_, position_); }

  // `count` is below 32.
  __device__ void skip(u32 count) {
    const bool is_in_next_word = position_ % 32 + count >= 32;
    position_ += count;
    low_ = is_in_next_word ? high_ : low_;
    high_ = is_in_next_word ? ahead_ : high_;
    if (is_in_next_word) ahead_ = stream_[position_ / 32 + 2];
  }

  __device__ u32 take(u32 count) {
    const u32 value = peek() & ((1u << count) - 1);
    skip(count);
    return value;
  }

 private:
  Words stream_;
  u32 position_, low_, high_, ahead_;
};

constexpr u32 kMostCodeBits = 15;

// What a code stands for: a kind of number, which is a base plus the extra bits after the code.
// It is one word, so that a single look-up tells how far to skip.
struct Meaning {
  enum Kind : u32 { literal, match, end_of_block, invalid, repeat_last, zeros };

  u32 packed;  // zero in a table for a code that is too long for it

  __device__ static Meaning of(Kind kind, u32 base = 0, u32 extra_bits = 0) {
    return {base << 16 | kind << 13 | extra_bits};
  }
  __device__ Meaning with_code(u32 bits) const { return {packed + (bits << 8 | bits)}; }

  __device__ u32 all_bits() const { return packed % 32; }
  __device__ u32 code_bits() const { return (packed >> 8) % 32; }
  __device__ Kind kind() const { return Kind((packed >> 13) % 8); }
  __device__ u32 number(u32 next_bits) const {
    return (packed >> 16) + ((next_bits & ((1u << all_bits()) - 1)) >> code_bits());
  }
};

// After the first two groups of symbols, each group has one more extra bit than the one before.
template <u32 Group>
__device__ __forceinline__ Meaning grouped_number(u32 index, u32 least) {
  const u32 extra_bits = max(index / Group, 1u) - 1;
  return Meaning::of(Meaning::match, least + ((index - extra_bits * Group) << extra_bits),
                     extra_bits);
}

constexpr u32 kLiteralSymbols = 288, kUsedLiteralSymbols = 286;
constexpr u32 kDistanceSymbols = 32, kUsedDistanceSymbols = 30, kLengthSymbols = 19;

__device__ __forceinline__ Meaning literal_or_match(u32 symbol) {
  if (symbol < 256) return Meaning::of(Meaning::literal, symbol);
  if (symbol == 256) return Meaning::of(Meaning::end_of_block);
  if (symbol < 285) return grouped_number<4>(symbol - 257, 3);
  return symbol == 285 ? Meaning::of(Meaning::match, 258) : Meaning::of(Meaning::invalid);
}

// A distance of zero is refused when it is used.
__device__ __forceinline__ Meaning match_distance(u32 symbol) {
  return symbol < kUsedDistanceSymbols ? grouped_number<2>(symbol, 1)
                                       : Meaning::of(Meaning::invalid);
}

__device__ __forceinline__ Meaning code_length_or_run(u32 symbol) {
  if (symbol < 16) return Meaning::of(Meaning::literal, symbol);
  if (symbol == 16) return Meaning::of(Meaning::repeat_last, 3, 2);
  return symbol == 17 ? Meaning::of(Meaning::zeros, 3, 3) : Meaning::of(Meaning::zeros, 11, 7);
}

// A canonical code, in shared memory. Codes of up to `TableBits` take one look-up.
template <int MostSymbols, int TableBits>
class HuffmanCode {
 public:
  // The whole block calls this. `lengths` are in shared memory, and a barrier has made them ready.
  template <Meaning MeaningOf(u32)>
  __device__ void build(const u8* lengths, u32 count) {
    const u32 symbol = threadIdx.x, length = kDeflateThreads - 1 - symbol;  // in different waves
    if (symbol < count && lengths[symbol]) {
      sorted_[rank_of(lengths, count, symbol)] = MeaningOf(symbol).with_code(lengths[symbol]);
    }
    if (length <= kMostCodeBits) count_up_to(lengths, count, length);
    __syncthreads();
    for (u32 prefix = threadIdx.x; prefix < 1 << TableBits; prefix += kDeflateThreads) {
      const Meaning found = search(prefix, 1);
      table_[prefix] = found.code_bits() <= TableBits ? found : Meaning{0};
    }
    __syncthreads();
  }

  __device__ bool is_complete() const { return ends_[kMostCodeBits] == 1 << kMostCodeBits; }
  __device__ bool is_empty_or_one_bit() const {
    return counts_[kMostCodeBits] <= 1 && counts_[kMostCodeBits] == counts_[1];
  }

  __device__ Meaning look_up(u32 next_bits) const { return table_[next_bits % (1 << TableBits)]; }
  __device__ Meaning decode_long(u32 next_bits) const { return search(next_bits, TableBits + 1); }

 private:
  // Codes are handed out by length, and then by symbol.
  __device__ static u32 rank_of(const u8* lengths, u32 count, u32 symbol) {
    const u32 own = lengths[symbol];
    u32 rank = 0;
#pragma unroll 8
    for (u32 other = 0; other < count; ++other) {
      rank += lengths[other] - 1u < own - (other >= symbol);
    }
    return rank;
  }

  __device__ void count_up_to(const u8* lengths, u32 count, u32 length) {
    u32 end = 0, symbols = 0;
#pragma unroll 8
    for (u32 symbol = 0; symbol < count; ++symbol) {
      const bool counts = lengths[symbol] - 1u < length;
      end += u32(counts) << (kMostCodeBits - lengths[symbol]);
      symbols += counts;
    }
    ends_[length] = end;
    counts_[length] = symbols;
  }

  __device__ Meaning search(u32 next_bits, u32 bits) const {
    const u32 code = __brev(next_bits) >> (32 - kMostCodeBits);
    if (code >= ends_[kMostCodeBits]) return Meaning::of(Meaning::invalid).with_code(kMostCodeBits);
#pragma unroll 1
    while (code >= ends_[bits]) ++bits;
    return sorted_[counts_[bits - 1] + ((code - ends_[bits - 1]) >> (kMostCodeBits - bits))];
  }

  Meaning table_[1 << TableBits], sorted_[MostSymbols];
  // For the codes up to each length: where they end, if padded to the longest, and their number.
  u32 ends_[kMostCodeBits + 1], counts_[kMostCodeBits + 1];
};

struct Token {
  Meaning::Kind kind;
  u32 number, distance;  // the number is a literal's byte, or a match's length

  __device__ u32 length() const { return kind == Meaning::literal ? 1 : number; }
};

// Each thread has read a token at a bit of its own. This finds those that really follow one another
// from the first, by hops whose reach doubles in every round.
class TokenChain {
 public:
  static constexpr u32 kNotInChain = ~0u;

  // The whole block calls this. Returns the sum of the counts in front of this thread's token.
  __device__ u32 count_before(u32 bits, u32 count) {
    u32 hop = count * kPlaces + threadIdx.x + bits;
    before_[threadIdx.x] = threadIdx.x == 0 ? 0 : kNotInChain;
    for (int reach = 1; reach < kDeflateThreads; reach *= 2) {
      hops_[threadIdx.x] = hop;
      const u32 before = before_[threadIdx.x], next = hop % kPlaces;
      __syncthreads();
      if (next < kDeflateThreads) {
        if (before != kNotInChain) before_[next] = before + hop / kPlaces;
        hop += hops_[next] - next;
      }
      __syncthreads();
    }
    return before_[threadIdx.x];
  }

 private:
  static constexpr u32 kPlaces = 2 * kDeflateThreads;

  // A hop is the sum of the counts that it passes, times kPlaces, plus the thread that it reaches.
  u32 hops_[kDeflateThreads], before_[kDeflateThreads];
};

// The two codes of a block, in shared memory. The whole block of threads sets them together.
class BlockCodes {
 public:
  // Returns the position after the codes, or zero if they are irregular.
  __device__ u32 read(const Words& stream, u32 position, bool are_fixed) {
    u32 literal_count = kLiteralSymbols, distance_count = kDistanceSymbols;
    if (are_fixed) {
      set_fixed_lengths();
    } else {
      LowBitReader header(stream, position);
      literal_count = 257 + header.take(5), distance_count = 1 + header.take(5);
      if (literal_count > kUsedLiteralSymbols || distance_count > kUsedDistanceSymbols) return 0;
      position = read_lengths(stream, header, literal_count + distance_count);
      if (position == 0) return 0;
    }
    literals_.build<literal_or_match>(lengths_, literal_count);
    distances_.build<match_distance>(lengths_ + literal_count, distance_count);
    const bool has_distances = distances_.is_complete() || distances_.is_empty_or_one_bit();
    return literals_.is_complete() && has_distances ? position : 0;
  }

  // Some lane of a wave mostly has a match, so all look a distance up, and none branches.
  __device__ Token next(LowBitReader& bits) const {
    const u32 first_bits = bits.peek();
    Meaning first = literals_.look_up(first_bits);
    if (first.packed == 0) first = literals_.decode_long(first_bits);
    bits.skip(first.all_bits());

    const bool is_match = first.kind() == Meaning::match;
    const u32 second_bits = bits.peek();
    Meaning second = distances_.look_up(second_bits);
    if (is_match && second.packed == 0) second = distances_.decode_long(second_bits);
    bits.skip(is_match ? second.all_bits() : 0);
    return {first.kind(), first.number(first_bits), second.number(second_bits)};
  }

 private:
  __device__ void set_fixed_lengths() {
    if (const u32 i = threadIdx.x; i < kLiteralSymbols + kDistanceSymbols) {
      lengths_[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < kLiteralSymbols ? 8 : 5;
    }
    __syncthreads();
  }

  // The lengths have a code of their own, which borrows the place of the distances'.
  __device__ u32 read_lengths(const Words& stream, LowBitReader header, u32 count) {
    const u32 listed = 4 + header.take(4);
    if (const u32 i = threadIdx.x; i < kLengthSymbols) {
      const u32 symbol = i < 4 ? (16 + i) % kLengthSymbols : i % 2 ? 9 - i / 2 : 6 + i / 2;
      lengths_[symbol] = i < listed ? LowBitReader(stream, header.position() + 3 * i).take(3) : 0;
    }
    __syncthreads();
    distances_.build<code_length_or_run>(lengths_, kLengthSymbols);
    if (!distances_.is_complete()) return 0;
    u32 position = header.position() + 3 * listed, done = 0;
    for (; done < count; position = end_, done = lengths_read_) {
      read_some_lengths(stream, position, done, count);
    }
    return done == count && fill_in_repeats(count) ? position : 0;
  }

  // Reads the tokens that start within a bit for each thread, and sets end_ and lengths_read_.
  __device__ void read_some_lengths(const Words& stream, u32 position, u32 done, u32 count) {
    const u32 next_bits = LowBitReader(stream, position + threadIdx.x).peek();
    const Meaning meaning = distances_.look_up(next_bits);
    const bool is_literal = meaning.kind() == Meaning::literal;
    const u32 number = meaning.number(next_bits), span = is_literal ? 1 : number;
    if (const u32 before = chain_.count_before(meaning.all_bits(), span); before < count - done) {
      const u8 length = is_literal ? number : meaning.kind() == Meaning::zeros ? 0 : kRepeated;
      const u32 first = done + before, end = first + span;
#pragma unroll 1
      for (u32 i = first; i < min(end, count); ++i) lengths_[i] = length;
      if (const u32 next = threadIdx.x + meaning.all_bits();
          end >= count || next >= kDeflateThreads) {
        end_ = position + next;
        lengths_read_ = end;
      }
    }
    __syncthreads();
  }

  __device__ bool fill_in_repeats(u32 count) {
    u32 source = min(threadIdx.x, count - 1);
    while (source > 0 && lengths_[source] == kRepeated) --source;
    const u8 length = lengths_[source];
    if (__syncthreads_or(length == kRepeated)) return false;
    if (threadIdx.x < count) lengths_[threadIdx.x] = length;
    __syncthreads();
    return true;
  }

  static constexpr u8 kRepeated = 0xFF;  // stands for the length in front of it

  union {  // shared memory has no room for both
    TokenChain chain_;
    HuffmanCode<kLiteralSymbols, 11> literals_;
  };
  HuffmanCode<kDistanceSymbols, 9> distances_;
  u8 lengths_[kLiteralSymbols + kDistanceSymbols];
  u32 end_, lengths_read_;
};
