// TIFF's field types, and numbers in either byte order.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <iterator>

namespace cucim::tiff {

static_assert(std::endian::native == std::endian::little);

enum FieldType : std::uint16_t {
  kLong = 4,
  kRational = 5,
  kSignedRational = 10,
  kFloat = 11,
  kDouble = 12,
  kLong8 = 16,
};

// Zero for a type that TIFF does not define.
inline unsigned bytes_of_type(std::uint16_t type) {
  constexpr unsigned kBytes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8};
  return type < std::size(kBytes) ? kBytes[type] : 0;
}

inline std::uint64_t load(const std::uint8_t* bytes, unsigned count, bool big_endian) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes, count);
  return big_endian ? __builtin_bswap64(value) >> (64 - 8 * count) : value;
}

}  // namespace cucim::tiff
