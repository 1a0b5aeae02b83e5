#include "decode/lossless/zstd_codes.h"

#include <bit>

#include "decode/lossless/stream_plan.h"

namespace cucim::lossless {
namespace {

constexpr int kWeightFseBits = 6, kMostWeights = 255;

// Up to 16 bits from `position` on, the first of them lowest. Those beyond the end are zero.
unsigned bits_at(Bytes bytes, std::size_t position, int count) {
  unsigned window = 0;
  for (std::size_t i = 0; i < 3 && position / 8 + i < bytes.size(); ++i) {
    window |= bytes[position / 8 + i] << 8 * i;
  }
  return window >> position % 8 & ((1u << count) - 1);
}

// Two states take turns, and read from the end of the stream. Returns how many weights there are.
int decode_weights(ByteReader fields, std::uint8_t* weights) {
  const abi::FseCounts code =
      read_fse_counts(fields, kWeightFseBits, abi::kZstdMostHuffmanBits + 1);
  abi::FseState table[1 << kWeightFseBits];
  abi::u16 ranks[abi::kZstdMostFseSymbols];
  abi::build_fse_table(code, table, ranks);

  const Bytes stream = fields.rest();
  require(!stream.empty() && stream.back() != 0);
  int position = 8 * int(stream.size()) - std::countl_zero(stream.back()) - 1;
  require(position >= 2 * code.bits);
  const auto take = [&](int count) { return bits_at(stream, position -= count, count); };
  abi::FseState current = table[take(code.bits)], other = table[take(code.bits)];
  for (int count = 0;;) {
    require(count + 2 <= kMostWeights);
    weights[count++] = std::uint8_t(current.value);
    if (current.next_bits > position) {
      weights[count++] = std::uint8_t(other.value);
      return count;
    }
    current = std::exchange(other, table[current.next_base + take(current.next_bits)]);
  }
}

}  // namespace

abi::FseCounts read_fse_counts(ByteReader& fields, int most_bits, int symbol_count) {
  std::size_t position = 0;
  const auto take = [&](int count) {
    return int(bits_at(fields.rest(), std::exchange(position, position + count), count));
  };
  abi::FseCounts code{{}, abi::i16(5 + take(4))};
  require(code.bits <= most_bits);
  for (int symbol = 0, left = 1 << code.bits; left > 0;) {
    require(symbol < symbol_count);
    // Values run up to left + 1. The bit patterns that this leaves spare make the lowest shorter.
    const int half = int(std::bit_floor(unsigned(left + 1))), spare = 2 * half - 2 - left;
    int value = take(std::countr_zero(unsigned(half)));
    if (value >= spare && take(1)) value += half - spare;
    const int count = code.counts[symbol++] = abi::i16(value - 1);
    left -= std::abs(count);
    for (int zeros = 3; count == 0 && zeros == 3 && symbol < symbol_count;)
      symbol += zeros = take(2);
  }
  fields.take(divide_up(position, 8));
  return code;
}

void read_huffman_weights(ByteReader& fields, abi::ZstdBlock& block) {
  constexpr int kFirstDirectHeader = 128;
  const std::span weights(block.huffman_weights);
  std::ranges::fill(weights, 0);
  const int header = int(fields.number(1));
  int count = header - (kFirstDirectHeader - 1);
  if (header < kFirstDirectHeader) {
    count = decode_weights(ByteReader(fields.take(header)), weights.data());
  } else {
    const Bytes pairs = fields.take(divide_up(count, 2));
    for (int i = 0; i < count; ++i) weights[i] = i % 2 ? pairs[i / 2] % 16 : pairs[i / 2] / 16;
  }

  // The last weight is the one that fills the table.
  unsigned entries = 0;
  for (const std::uint8_t weight : weights) entries += (1u << weight) / 2;
  block.huffman_bits = std::bit_width(entries);
  const unsigned rest = (1u << block.huffman_bits) - entries;
  require(block.huffman_bits <= abi::kZstdMostHuffmanBits && std::has_single_bit(rest));
  weights[count] = std::uint8_t(std::bit_width(rest));
  require(std::ranges::count(weights, 1) >= 2);
}

}  // namespace cucim::lossless
