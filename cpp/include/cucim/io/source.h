#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace cucim {

using Bytes = std::span<const std::uint8_t>;
using MutableBytes = std::span<std::uint8_t>;

class Fetcher;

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

  // For bytes that are slow to come, a new way to ask for many at once. Null for a local file.
  virtual std::unique_ptr<Fetcher> make_fetcher() const { return nullptr; }

  bool holds(std::uint64_t offset, std::uint64_t count) const {
    return offset <= size() && count <= size() - offset;
  }
};

// Some bytes of a source.
struct Extent {
  std::shared_ptr<const Source> source;  // null if there are none
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> count = 0;  // nothing for the whole of a remote object
};

// The requests that one read makes to a server. Any number of threads may use it.
class Fetcher {
 public:
  virtual ~Fetcher() = default;

  // Starts to fetch these, in this order, without waiting for them.
  virtual void expect(std::span<const Extent> extents) = 0;
  // These two wait, and throw ReadError. An object that does not exist has no bytes.
  virtual std::uint64_t size_of(const Extent& extent) = 0;
  virtual void take(const Extent& extent, MutableBytes out) = 0;
  // Makes every wait fail, now and later.
  virtual void abandon() = 0;
};

// Throws FormatError unless `path` is a regular file that may be read.
std::shared_ptr<Source> open_file(const std::string& path);

// The same for one of many files. It holds no descriptor, and is opened again for each read, which
// fails if the file has been replaced. `path` is absolute. Null if there is no such file.
std::shared_ptr<Source> refer_to_file(const std::string& path);

}  // namespace cucim
