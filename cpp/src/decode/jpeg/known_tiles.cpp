#include "decode/jpeg/known_tiles.h"

#include <bit>
#include <cmath>

namespace cucim {
namespace {

using Stream = std::vector<std::uint8_t>;

// Strong colours, on which a wrong matrix or swapped planes show, that RGB can still hold.
int stored_sample(int square, int component) {
  return 90 + (square * (23 + 14 * component) + 31 * component) % 77;
}

class ScanWriter {
 public:
  explicit ScanWriter(Stream& out) : out_(out) {}

  // A block of one value. The quantiser is 8, so its DC coefficient is the value less 128.
  void flat_block(int component, int value) {
    const int difference = value - previous_[component];
    const int size = std::bit_width(unsigned(std::abs(difference)));
    previous_[component] = value;
    put(size, 4);
    put(difference < 0 ? difference - 1 : difference, size);
    put(0, 2);  // end of block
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
  int previous_[3] = {128, 128, 128}, count_ = 0;
  std::uint8_t byte_ = 0;
};

Stream encode(bool is_subsampled) {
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
  segment(0xC0, {8, 0, kKnownTileSide, 0, kKnownTileSide, 3, 1, luma_sampling, 0, 2, 0x11, 0, 3,
                 0x11, 0});
  // A DC size is coded as itself in four bits. The end of a block is the first code of two bits.
  segment(0xC4, {0x00, 0, 0, 0, 12, 0, 0, 0, 0, 0, 0, 0, 0,  0, 0,
                 0,    0, 0, 1, 2,  3, 4, 5, 6, 7, 8, 9, 10, 11});
  segment(0xC4, {0x10, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1});
  segment(0xDA, {3, 1, 0, 2, 0, 3, 0, 0, 63, 0});

  ScanWriter scan(out);
  const int mcu_side = is_subsampled ? 16 : 8;
  for (int y = 0; y < kKnownTileSide; y += mcu_side) {
    for (int x = 0; x < kKnownTileSide; x += mcu_side) {
      const int square = y / kKnownSquareSide * 4 + x / kKnownSquareSide;
      for (int block = 0; block < (is_subsampled ? 4 : 1); ++block)
        scan.flat_block(0, stored_sample(square, 0));
      for (const int component : {1, 2})
        scan.flat_block(component, stored_sample(square, component));
    }
  }
  scan.finish();
  out.insert(out.end(), {0xFF, 0xD9});
  return out;
}

class OneTile final : public TileStore {
 public:
  explicit OneTile(Stream bytes) : bytes_(std::move(bytes)) {}

  std::string identity() const override { return {}; }
  std::uint64_t byte_count(std::int64_t) const override { return bytes_.size(); }
  void read(std::int64_t, MutableBytes out) const override {
    std::ranges::copy(bytes_, out.begin());
  }

 private:
  Stream bytes_;
};

}  // namespace

Level known_tile(Colour colour) {
  Plane plane{{}, std::make_shared<OneTile>(encode(colour == Colour::ycbcr))};
  plane.encoding.compression = Compression::jpeg;
  plane.encoding.colour = colour;
  const Size size{kKnownTileSide, kKnownTileSide};
  Level level{"the self-test", {size, size}, /*striped=*/false, 0, {plane}, {}};
  level.channels = level.default_channels();
  return level;
}

std::array<int, 3> known_rgb(Colour colour, int square) {
  const int first = stored_sample(square, 0), second = stored_sample(square, 1),
            third = stored_sample(square, 2);
  if (colour != Colour::ycbcr) return {first, second, third};
  const auto with = [&](double cb_weight, double cr_weight) {
    return int(std::lround(first + cb_weight * (second - 128) + cr_weight * (third - 128)));
  };
  return {with(0, 1.402), with(-0.344136, -0.714136), with(1.772, 0)};
}

}  // namespace cucim
