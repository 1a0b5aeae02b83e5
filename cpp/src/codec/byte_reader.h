#pragma once

#include "cucim/error.h"
#include "cucim/io/source.h"

namespace cucim {

// Takes fields from the front of a stream. Throws ReadError if the stream ends within one.
class ByteReader {
 public:
  explicit ByteReader(Bytes bytes) : rest_(bytes) {}

  Bytes rest() const { return rest_; }

  Bytes take(std::size_t count) {
    require(count);
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  Bytes take_from_end(std::size_t count) {
    require(count);
    return std::exchange(rest_, rest_.first(rest_.size() - count)).last(count);
  }

  // An unsigned number of at most eight bytes, lowest first.
  std::uint64_t number(std::size_t bytes) {
    std::uint64_t value = 0;
    for (std::size_t i = 0; const std::uint64_t byte : take(bytes)) value |= byte << 8 * i++;
    return value;
  }

  std::uint64_t number_from_end(std::size_t bytes) {
    return ByteReader(take_from_end(bytes)).number(bytes);
  }

 private:
  void require(std::size_t count) const {
    if (count > rest_.size()) throw ReadError("its stream is cut short");
  }

  Bytes rest_;
};

}  // namespace cucim
