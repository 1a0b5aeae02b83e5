#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace cucim {

using Bytes = std::span<const std::uint8_t>;
using MutableBytes = std::span<std::uint8_t>;

// Bytes that any number of threads can read at any offset.
class Source {
 public:
  virtual ~Source() = default;

  virtual std::string name() const = 0;
  virtual std::uint64_t size() const = 0;
  // The same for two sources only if their bytes are: caches are keyed by it.
  virtual std::string identity() const = 0;
  // Fills all of `out`, or throws ReadError.
  virtual void read(std::uint64_t offset, MutableBytes out) const = 0;

  // The same for consecutive bytes that go to several places. A source may do it in one request.
  virtual void read_scattered(std::uint64_t offset, std::span<const MutableBytes> outs) const {
    for (const MutableBytes out : outs) read(std::exchange(offset, offset + out.size()), out);
  }

  bool holds(std::uint64_t offset, std::uint64_t count) const {
    return offset <= size() && count <= size() - offset;
  }
};

// Throws FormatError unless `path` is a regular file that may be read.
std::shared_ptr<Source> open_file(const std::string& path);

}  // namespace cucim
