#include <gtest/gtest.h>

#include "../memory_source.h"
#include "cucim/tiff/tiff_file.h"

namespace cucim::tiff {
namespace {

// A file of one directory with one tag, whose values follow the directory.
std::shared_ptr<Source> one_tag(bool big_endian, bool is_big, std::uint64_t count) {
  std::vector<std::uint8_t> bytes(2, big_endian ? 'M' : 'I');
  const auto put = [&](std::uint64_t value, int width) {
    for (int i = 0; i < width; ++i)
      bytes.push_back(std::uint8_t(value >> 8 * (big_endian ? width - 1 - i : i)));
  };
  const int field = is_big ? 8 : 4;
  put(is_big ? 43 : 42, 2);
  if (is_big) put(8, 2), put(0, 2);
  put(2 * field, field);
  put(1, is_big ? 8 : 2);
  put(int(Tag::tile_offsets), 2), put(4, 2), put(count, field),
      put(bytes.size() + 2 * field, field);
  put(0, field);
  for (const std::uint64_t value : {7, 70000, 3}) put(value, 4);
  return std::make_shared<MemorySource>(bytes);
}

TEST(Tiff, ReadsBothByteOrdersAndBothWidths) {
  for (const bool big_endian : {false, true}) {
    for (const bool is_big : {false, true}) {
      const Directory directory = File(one_tag(big_endian, is_big, 3)).directories().at(0);
      EXPECT_EQ(directory.integers(Tag::tile_offsets), (std::vector<std::uint64_t>{7, 70000, 3}));
      EXPECT_EQ(directory.integers(Tag::tile_offsets, 2, 1).at(0), 3u);
      EXPECT_FALSE(directory.integer(Tag::width));
    }
  }
}

TEST(Tiff, RefusesACountBeforeAllocatingForIt) {
  for (const std::uint64_t count : {4ull, 1ull << 40, ~0ull}) {
    const Directory directory = File(one_tag(false, true, count)).directories().at(0);
    EXPECT_THROW(directory.integers(Tag::tile_offsets), FormatError);
  }
}

}  // namespace
}  // namespace cucim::tiff
