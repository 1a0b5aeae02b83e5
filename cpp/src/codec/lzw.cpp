// TIFF's LZW (TIFF 6.0, section 13), for which there is no library of its own.
//
// The string of a new code is the one that was just written and the byte after it. So the table
// holds no strings, only places in the output.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "codec/linked_codecs.h"
#include "cucim/error.h"

namespace cucim {
namespace {

constexpr unsigned kClearCode = 256, kEndCode = 257, kFirstStringCode = 258, kCodeCount = 4096;
constexpr std::size_t kCopyBytes = 16;  // most strings are shorter, and are copied in one move

constexpr auto kSingleBytes = [] {
  std::array<std::uint8_t, kClearCode + kCopyBytes> bytes{};
  std::iota(bytes.begin(), bytes.begin() + kClearCode, 0);
  return bytes;
}();

class CodeReader {
 public:
  explicit CodeReader(Bytes stream) : stream_(stream) {}

  // Some writers leave the end code out.
  unsigned next(unsigned width) {
    if (bit_count_ < width) refill();
    if (bit_count_ < width) return kEndCode;
    bit_count_ -= width;
    return bits_ >> bit_count_ & ((1u << width) - 1);
  }

 private:
  void refill() {
    const std::size_t count = std::min<std::size_t>(6, stream_.size());
    for (const std::uint8_t byte : stream_.first(count)) bits_ = bits_ << 8 | byte;
    bit_count_ += 8 * count;
    stream_ = stream_.subspan(count);
  }

  Bytes stream_;
  std::uint64_t bits_ = 0;
  unsigned bit_count_ = 0;
};

// Returns the bytes written. The string's last byte may be the first that this writes.
std::size_t write_string(Bytes string, MutableBytes room) {
  if (string.size() <= kCopyBytes && room.size() >= kCopyBytes) {
    std::memmove(room.data(), string.data(), kCopyBytes);
  } else {
    string = string.first(std::min(string.size(), room.size()));
    std::memmove(room.data(), string.data(), string.size());
  }
  room[string.size() - 1] = string.back();
  return string.size();
}

}  // namespace

Decoded decode_lzw(const Encoding& encoding, const TileExtent& extent, Bytes stream,
                   MutableBytes out) {
  CodeReader codes(stream);
  // Writers from before TIFF 6.0 put the lowest bit first.
  if (codes.next(9) != kClearCode) return Decoded::declined;

  thread_local std::vector<Bytes> table(kCodeCount);
  const std::span strings(table);
  for (unsigned code = 0; code < kClearCode; ++code) strings[code] = {&kSingleBytes[code], 1};
  std::size_t count = 0;
  for (unsigned known = kFirstStringCode; count < out.size();) {
    const unsigned code = codes.next(std::bit_width(std::min(known, kCodeCount - 1)));
    if (code == kEndCode) break;
    if (code == kClearCode) {
      known = kFirstStringCode;
      continue;
    }
    if (code >= known) throw ReadError("damaged LZW stream");
    const std::size_t length = write_string(strings[code], out.subspan(count));
    if (known < kCodeCount) strings[known++] = {&out[count], length + 1};
    count += length;
  }
  return stored_bytes(encoding, extent, count);
}

}  // namespace cucim
