#include "cucim/plan/plan.h"

#include <gtest/gtest.h>

#include <random>

namespace cucim {
namespace {

const Grid kGrid{{1000, 600}, {256, 256}};

TEST(Plan, RegionsShareTheirTiles) {
  const Point origins[] = {{250, 0}, {0, 5}};
  const Plan plan = plan_reads(kGrid, origins, {12, 1});
  ASSERT_EQ(plan.tiles.size(), 2u);
  EXPECT_EQ(plan.copies.size(), 3u);
  EXPECT_EQ(plan.tiles[0].needed, (Rect{0, 0, 256, 6}));
  EXPECT_EQ(plan.tiles[1].needed, (Rect{0, 0, 6, 1}));
}

TEST(Plan, ThePaddingOfEdgeTilesIsFill) {
  const Point origins[] = {{1000, 0}};
  const Plan plan = plan_reads(kGrid, origins, {10, 10});
  ASSERT_EQ(plan.tiles.size(), 1u);
  EXPECT_EQ(plan.tiles[0].index, TileUse::kOutside);
}

TEST(Plan, EveryPixelComesOnceFromTheRightPlace) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 300; ++trial) {
    const Grid grid{{between(1, 40), between(1, 40)}, {between(1, 20), between(1, 20)}};
    const Size size{between(1, 50), between(1, 50)};
    const Point origin{between(-50, 50), between(-50, 50)};
    const Plan plan = plan_reads(grid, std::span(&origin, 1), size);

    std::vector<int> writes(size.area());
    for (const TileUse& tile : plan.tiles) {
      for (const Copy& copy : plan.copies_of(tile)) {
        for (int i = 0; i < copy.width * copy.height; ++i) {
          const int dx = i % copy.width, dy = i / copy.width;
          ++writes.at((copy.region_y + dy) * size.width + copy.region_x + dx);
          const Point at{origin.x + copy.region_x + dx, origin.y + copy.region_y + dy};
          const bool is_outside = Rect{at.x, at.y, 1, 1}.overlap(Rect::of(grid.image)).empty();
          ASSERT_EQ(is_outside, tile.index == TileUse::kOutside);
          if (is_outside) continue;
          ASSERT_EQ(at, (Point{tile.index % grid.across() * grid.tile.width + copy.tile_x + dx,
                               tile.index / grid.across() * grid.tile.height + copy.tile_y + dy}));
        }
      }
    }
    ASSERT_EQ(writes, std::vector<int>(size.area(), 1));
  }
}

}  // namespace
}  // namespace cucim
