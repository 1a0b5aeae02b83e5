#include <gtest/gtest.h>

#include "decode/jpeg2000/work.h"

namespace cucim::jpeg2000 {
namespace {

// 256 px of grey in code blocks of 32, with one level of the 5/3 wavelet and two empty packets.
Outline blank_tile() {
  static constexpr std::uint8_t kPackets[2] = {};
  Header header;
  header.image = {0, 0, 256, 256};
  header.layers = 1;
  header.has_end_marker = true;
  header.components = {{{}, {1, true, {5, 5}, {{{15, 15}, {15, 15}}}}, {}}};
  header.tiles = {{header.image, {kPackets}}};
  std::vector<std::uint8_t> joined;
  return read_outline(header, joined);
}

TEST(Jpeg2000Work, TheWholeNeedsEveryCodeBlock) {
  EXPECT_EQ(find_work(blank_tile(), {0, 0, 256, 256}).blocks.size(), 4u * 16);
}

TEST(Jpeg2000Work, ARegionNeedsOnlyTheCodeBlocksWithinTheWaveletsReach) {
  EXPECT_EQ(find_work(blank_tile(), {66, 66, 60, 60}).blocks.size(), 4u);
  EXPECT_EQ(find_work(blank_tile(), {64, 66, 60, 60}).blocks.size(), 8u);
}

}  // namespace
}  // namespace cucim::jpeg2000
