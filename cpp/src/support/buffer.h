#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace cucim {

// Scratch bytes that only grow and, unlike a vector's, are never cleared.
class Buffer {
 public:
  std::span<std::uint8_t> take(std::size_t count) {
    if (count > capacity_) {
      capacity_ = 0;
      bytes_.reset();
      bytes_ = std::make_unique_for_overwrite<std::uint8_t[]>(count);
      capacity_ = count;
    }
    return {bytes_.get(), count};
  }

  std::size_t capacity() const { return capacity_; }

 private:
  std::unique_ptr<std::uint8_t[]> bytes_;
  std::size_t capacity_ = 0;
};

}  // namespace cucim
