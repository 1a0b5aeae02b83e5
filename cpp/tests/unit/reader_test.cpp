// The executor, on the host and on the emulated GPU. These are what ThreadSanitizer watches.

#include "cucim/read/reader.h"

#include <gtest/gtest.h>

#include <thread>

#include "../memory_source.h"
#include "cucim/cache/cache.h"
#include "decode/jpeg/known_tiles.h"

namespace cucim {
namespace {

constexpr int kAcross = 40, kMissingTile = 7;
constexpr KnownTiles kKnown{Colour::as_stored, 64, 1};

// The known RGB tile over and over, with one tile that lies beyond the end of the file.
std::shared_ptr<const Level> repeated_tile() {
  Level level = kKnown.level();
  std::vector<std::uint8_t> stream(level.planes[0].tiles->byte_count(0));
  level.planes[0].tiles->read(0, stream);
  ByteRanges ranges{std::vector<std::uint64_t>(kAcross),
                    std::vector<std::uint64_t>(kAcross, stream.size())};
  ranges.offsets[kMissingTile] = stream.size();
  level.planes[0].tiles =
      tiles_in(std::make_shared<MemorySource>(stream), "", [=] { return ranges; });
  level.grid.image.width *= kAcross;
  return std::make_shared<Level>(level);
}

class ReaderTest : public testing::TestWithParam<gpu::Device> {
 protected:
  // One pixel from each tile; that of tile n lies in square n % 4.
  ReadRequest request(std::size_t batch_size) const {
    ReadRequest request;
    request.level = level_;
    for (int n = 0; n < kAcross; ++n)
      request.origins.push_back(
          {n * kKnown.side + kKnown.probe_in(n % 4).x, kKnown.probe_in(n % 4).y});
    request.size = {1, 1};
    request.device = GetParam();
    request.batch_size = batch_size;
    request.workers = 3;
    return request;
  }

  void read_and_check() const {
    Reader reader(request(1));
    for (int n = 0; n < kAcross; ++n) {
      if (n == kMissingTile) {
        EXPECT_THROW(reader.next(), ReadError);
        continue;
      }
      const Pixels pixels = copy_to(reader.next().value(), {});
      EXPECT_TRUE(std::ranges::equal(Bytes(pixels.data.get(), 3), kKnown.rgb_at_probe(n % 4))) << n;
    }
    EXPECT_FALSE(reader.next());
  }

  const std::shared_ptr<const Level> level_ = repeated_tile();
};

TEST_P(ReaderTest, GivesRegionsInOrderAndFailsOnlyTheDamagedOne) { read_and_check(); }

TEST_P(ReaderTest, ManyThreadsShareALevel) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < 16; ++i) threads.emplace_back([this] { read_and_check(); });
}

TEST_P(ReaderTest, ManyThreadsShareACacheThatOverflows) {
  replace_caches({CacheKind::per_process, 256 << 10, 30});
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 6; ++i) threads.emplace_back([this] { read_and_check(); });
  }
  EXPECT_GT(cache_statistics(GetParam().is_gpu()).tiles, 0u);
  replace_caches({});
}

TEST_P(ReaderTest, StoresInOneFileNeverShareCachedTiles) {
  const std::vector<std::uint8_t> file{10, 200};
  const auto source = std::make_shared<MemorySource>(file);
  replace_caches({CacheKind::per_process, 1 << 20, 30});
  for (const std::uint64_t offset : {0, 1, 0}) {
    Plane plane{{}, tiles_in(source, "", [=] { return ByteRanges{{offset}, {1}}; })};
    plane.encoding.samples = 1;
    const Level level{"one pixel", {{1, 1}, {1, 1}}, /*striped=*/false, 0, {plane}, {{0, 0}}};
    EXPECT_EQ(*copy_to(read_region(level, {0, 0, 1, 1}, GetParam()), {}).data, file[offset]);
  }
  EXPECT_EQ(cache_statistics(GetParam().is_gpu()).tiles, 2u);
  replace_caches({});
}

TEST_P(ReaderTest, MayBeAbandoned) {
  for (int i = 0; i < 20; ++i) {
    Reader reader(request(2));
    if (i % 2) reader.next();
  }
  read_and_check();
}

TEST_P(ReaderTest, PassesItsOwnSelfTest) {
  EXPECT_NO_THROW(test_jpeg_decoder(GetParam().is_gpu() ? "kernels" : "cpu", GetParam()));
}

INSTANTIATE_TEST_SUITE_P(Devices, ReaderTest, testing::Values(gpu::Device{}, gpu::Device{1}));

}  // namespace
}  // namespace cucim
