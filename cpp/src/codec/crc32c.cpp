#include <array>

#include "codec/byte_reader.h"
#include "codec/tile_decoder.h"

namespace cucim {
namespace {

constexpr std::uint32_t kCastagnoli = 0x82F63B78;  // lowest power first

// By how many bytes follow, and by the byte: what it adds to the remainder.
constexpr auto kRemainders = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * kCastagnoli;
      table[byte] = remainder;
    }
  }
  return tables;
}();

}  // namespace

std::uint32_t crc32c(Bytes bytes) {
  std::uint32_t remainder = ~0u;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    const std::uint64_t carried = std::exchange(remainder, 0);
    for (int i = 0; i < 8; ++i) {
      remainder ^= kRemainders[7 - i][std::uint8_t(bytes[i] ^ carried >> 8 * i)];
    }
  }
  for (const std::uint8_t byte : bytes) {
    remainder = remainder >> 8 ^ kRemainders[0][std::uint8_t(remainder ^ byte)];
  }
  return ~remainder;
}

Bytes without_crc32c(const Encoding& encoding, Bytes stream) {
  if (!encoding.array_chunk || !encoding.array_chunk->has_crc32c) return stream;
  ByteReader fields(stream);
  const std::uint64_t stored = fields.number_from_end(4);
  if (crc32c(fields.rest()) != stored) throw ReadError("it does not match its CRC-32C");
  return fields.rest();
}

}  // namespace cucim
