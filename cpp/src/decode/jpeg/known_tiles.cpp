#include "decode/jpeg/known_tiles.h"

#include <bit>
#include <cmath>
#include <random>

namespace cucim {
namespace {

using Stream = std::vector<std::uint8_t>;

constexpr int kFlatSide = 16;
constexpr int kDetailCoefficients = 9;  // about 20 kB for 256 x 256 pixels of RGB

// Strong colours, on which a wrong matrix or swapped planes show, that RGB can still hold.
int stored_sample(int square, int component) {
  return 90 + (square * (23 + 14 * component) + 31 * component) % 77;
}

class ScanWriter {
 public:
  explicit ScanWriter(Stream& out) : out_(out) {}

  // The quantiser is 8, so the DC coefficient is the mean less 128.
  void block(int component, int mean, int ac_count) {
    const int difference = mean - previous_[component];
    const int size = std::bit_width(unsigned(std::abs(difference)));
    previous_[component] = mean;
    put(size, 4);
    put(difference < 0 ? difference - 1 : difference, size);
    for (int i = 0; i < ac_count; ++i) {
      constexpr int kCodes[] = {0b00, 0b01, 0b100, 0b1011}, kLengths[] = {2, 2, 3, 4};
      const int bits = int(random_() >> 8), kind = bits % 4;
      put(kCodes[kind], kLengths[kind]);
      put(bits >> 2, kind + 1);
    }
    put(0b1010, 4);  // end of block
  }

  void finish() {
    while (count_ != 0) put(1, 1);
  }

 private:
  void put(int bits, int count) {
    while (count-- > 0) {
      byte_ = std::uint8_t(byte_ << 1 | (bits >> count & 1));
      if (++count_ < 8) continue;
      out_.push_back(byte_);
      if (byte_ == 0xFF) out_.push_back(0);
      count_ = 0;
    }
  }

  Stream& out_;
  std::minstd_rand random_;
  int previous_[3] = {128, 128, 128}, count_ = 0;
  std::uint8_t byte_ = 0;
};

Stream encode(bool is_subsampled, int side, int first_square) {
  Stream out = {0xFF, 0xD8};
  const auto segment = [&](std::uint8_t marker, const Stream& body) {
    for (const int byte : {0xFF, int(marker), 0, int(body.size()) + 2})
      out.push_back(std::uint8_t(byte));
    for (const std::uint8_t byte : body) out.push_back(byte);
  };
  Stream quantisers(65, 8);
  quantisers[0] = 0;
  segment(0xDB, quantisers);
  const std::uint8_t luma_sampling = is_subsampled ? 0x22 : 0x11;
  const auto high = std::uint8_t(side >> 8), low = std::uint8_t(side);
  segment(0xC0, {8, high, low, high, low, 3, 1, luma_sampling, 0, 2, 0x11, 0, 3, 0x11, 0});
  // A DC size is coded as itself in four bits. AC codes are for the sizes 1 to 4, and the end.
  segment(0xC4, {0x00, 0, 0, 0, 12, 0, 0, 0, 0, 0, 0, 0, 0,  0, 0,
                 0,    0, 0, 1, 2,  3, 4, 5, 6, 7, 8, 9, 10, 11});
  segment(0xC4, {0x10, 0, 2, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 0, 4});
  segment(0xDA, {3, 1, 0, 2, 0, 3, 0, 0, 63, 0});

  ScanWriter scan(out);
  const int mcu_side = is_subsampled ? 16 : 8, square_side = side / 4;
  for (int y = 0; y < side; y += mcu_side) {
    for (int x = 0; x < side; x += mcu_side) {
      const int square = first_square + y / square_side * 4 + x / square_side;
      const bool is_flat = x % square_side < kFlatSide && y % square_side < kFlatSide;
      for (int component = 0; component < 3; ++component) {
        for (int block = 0; block < (is_subsampled && component == 0 ? 4 : 1); ++block) {
          scan.block(component, stored_sample(square, component),
                     is_flat ? 0 : kDetailCoefficients);
        }
      }
    }
  }
  scan.finish();
  out.insert(out.end(), {0xFF, 0xD9});
  return out;
}

class TilesInMemory final : public TileStore {
 public:
  explicit TilesInMemory(std::vector<Stream> tiles) : tiles_(std::move(tiles)) {}

  std::string identity() const override { return {}; }
  std::uint64_t byte_count(std::int64_t tile) const override { return tiles_[tile].size(); }
  void read(std::int64_t tile, MutableBytes out) const override {
    std::ranges::copy(tiles_[tile], out.begin());
  }

 private:
  std::vector<Stream> tiles_;
};

}  // namespace

Level KnownTiles::level() const {
  std::vector<Stream> tiles;
  for (int i = 0; i < count; ++i) tiles.push_back(encode(colour == Colour::ycbcr, side, 16 * i));
  Plane plane{{}, std::make_shared<TilesInMemory>(std::move(tiles))};
  plane.encoding.compression = Compression::jpeg;
  plane.encoding.colour = colour;
  const Size size{side, side * count}, tile_size{side, side};
  Level level{"the self-test", {size, tile_size}, /*striped=*/false, 0, {plane}, {}};
  level.channels = level.default_channels();
  return level;
}

Point KnownTiles::probe_in(int square) const {
  return {square % 4 * (side / 4) + kFlatSide / 2, square / 4 * (side / 4) + kFlatSide / 2};
}

std::array<int, 3> KnownTiles::rgb_at_probe(int square) const {
  const int first = stored_sample(square, 0), second = stored_sample(square, 1),
            third = stored_sample(square, 2);
  if (colour != Colour::ycbcr) return {first, second, third};
  const auto with = [&](double cb_weight, double cr_weight) {
    return int(std::lround(first + cb_weight * (second - 128) + cr_weight * (third - 128)));
  };
  return {with(0, 1.402), with(-0.344136, -0.714136), with(1.772, 0)};
}

}  // namespace cucim
