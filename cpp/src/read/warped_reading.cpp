// Regions of a warped level. Knots lie at fixed pixels of the level, so a pixel comes out the same
// in whichever region it is read.

#include "cucim/limits.h"
#include "read/block_reading.h"
#include "read/pixel_steps.h"

namespace cucim {
namespace {

constexpr std::int64_t kWarpedBlockSide = 256;
constexpr std::int64_t kLongestWarpSource = 4000;  // so that positions fit in 32 bits

// One axis of a block, in the level's pixels.
struct Stretch {
  std::int64_t offset, first, count;  // the offset is from the region's own first pixel
  std::int64_t first_knot, knots;

  Stretch(std::int64_t origin, std::int64_t length, std::int64_t block) {
    const Blocks blocks(length, kWarpedBlockSide);
    offset = blocks.start_of(block);
    first = origin + offset;
    count = blocks.length_of(block);
    first_knot = first & -abi::kWarpCell;
    knots = (first + count - 1 - first_knot) / abi::kWarpCell + 2;
  }

  // Those far outside the level show nothing, and must not widen the source.
  double knot(std::int64_t number, std::int64_t level_length) const {
    return 0.5 + std::clamp<std::int64_t>(first_knot + number * abi::kWarpCell, 0,
                                          round_up(level_length, abi::kWarpCell));
  }
};

class WarpedReading final : public BlockReading {
 public:
  explicit WarpedReading(ReadRequest request)
      : BlockReading(request, request.origins.size()),
        origins_(std::move(request.origins)),
        size_(request.size),
        warp_(*request.level->warp),
        stored_(request.level->grid.shown()),
        fill_(request.level->fill),
        workers_(request.workers) {
    if (warp_.blends) check_resamplable(request.level->sample_type());
    const auto is_far = [](Point it) {
      return std::max(std::abs(double(it.x)), std::abs(double(it.y))) > limits::kCoordinate;
    };
    if (std::ranges::any_of(origins_, is_far)) {
      throw std::invalid_argument("a location is too far away");
    }
    read_sources(request_for_sources(std::move(request)));
  }

 private:
  std::pair<Stretch, Stretch> stretches_of(const Block& block) const {
    const Point origin = origins_[block.region];
    return {{origin.x, size_.width, block.column}, {origin.y, size_.height, block.row}};
  }

  // In the pixels of the source, which may have been averaged.
  Exact position(const Stretch& across, std::int64_t column, const Stretch& down,
                 std::int64_t row) const {
    const auto [x, y] = warp_.mesh->at(across.knot(column, warp_.size.width) / warp_.spacing,
                                       down.knot(row, warp_.size.height) / warp_.spacing);
    const double unit = warp_.downsample * warp_.step;
    return {x / unit, y / unit};
  }

  // A warp does not fold, so the block's outer knots enclose all of it.
  Rect source_of(const Block& block) const {
    const auto [across, down] = stretches_of(block);
    std::optional<Rect> bounds;
    for (std::int64_t row = 0; row < down.knots; ++row) {
      const bool is_outer = row == 0 || row == down.knots - 1;
      for (std::int64_t column = 0; column < across.knots;
           column += is_outer ? 1 : across.knots - 1) {
        const auto [x, y] = position(across, column, down, row);
        const Rect taps{std::int64_t(std::floor(x)) - 1, std::int64_t(std::floor(y)) - 1, 3, 3};
        bounds = bounds.value_or(taps).joined(taps);
      }
    }
    return *bounds;
  }

  ReadRequest request_for_sources(ReadRequest request) {
    request.size = {1, 1};
    request.origins.clear();
    for (const Block& block : cut_regions({divide_up(size_.width, kWarpedBlockSide),
                                           divide_up(size_.height, kWarpedBlockSide)})) {
      const Rect source = source_of(block);
      request.origins.push_back({source.x, source.y});
      request.size = {std::max(request.size.width, source.width),
                      std::max(request.size.height, source.height)};
    }
    if (std::max(request.size.width, request.size.height) > kLongestWarpSource) {
      throw std::invalid_argument("the warp shrinks a part of the image too much to be read");
    }
    request.resampling.reset();
    if (warp_.step > 1) {
      request.resampling = {{warp_.step, warp_.step}, {}};
      for (const auto& [x, y] : request.origins)
        request.resampling->origins.push_back({x * warp_.step, y * warp_.step});
    }
    auto unwarped = std::make_shared<Level>(*request.level);
    unwarped->warp.reset();
    request.level = std::move(unwarped);
    return request;
  }

  abi::WarpSpan span(const Stretch& stretch, std::int64_t shown_length, std::int64_t source_start,
                     std::int64_t source_length, std::int64_t stored_length) const {
    const auto in_block = [&](std::int64_t at) {
      return int(std::clamp<std::int64_t>(at - stretch.first, 0, stretch.count));
    };
    const auto in_source = [&](std::int64_t at) {
      return int(std::clamp<std::int64_t>(at - source_start, 0, source_length));
    };
    return {
        int(stretch.count), int(stretch.first - stretch.first_knot),
        in_block(0),        in_block(shown_length),
        in_source(0),       in_source(std::int64_t(std::ceil(stored_length / warp_.step - 0.5)))};
  }

  void make(const Pixels& source, const Pixels& target,
            std::span<const Arrival> arrivals) override {
    const auto fixed = [](double at, std::int64_t start) {
      const double from_start =
          std::floor(at * abi::kWarpPixel + 0.5) - double(start) * abi::kWarpPixel;
      return int(std::clamp<double>(from_start, 0, kLongestWarpSource * abi::kWarpPixel));
    };
    std::vector<abi::WarpBlock> blocks;
    std::vector<abi::WarpKnot> knots;
    for (const auto& [block, pixels, region] : arrivals) {
      const auto [across, down] = stretches_of(block);
      const Rect from = source_of(block);
      blocks.push_back({pixels,
                        region + down.offset * target.row_bytes() +
                            across.offset * target.channels * target.type.bytes,
                        int(knots.size()), int(across.knots),
                        span(across, warp_.size.width, from.x, source.size.width, stored_.width),
                        span(down, warp_.size.height, from.y, source.size.height, stored_.height)});
      for (std::int64_t row = 0; row < down.knots; ++row) {
        for (std::int64_t column = 0; column < across.knots; ++column) {
          const auto [x, y] = position(across, column, down, row);
          knots.push_back({fixed(x, from.x), fixed(y, from.y)});
        }
      }
    }
    warp(source, target, blocks, knots, warp_.blends, fill_, workers_);
  }

  const std::vector<Point> origins_;
  const Size size_;
  const Warp warp_;
  const Size stored_;
  const std::uint8_t fill_;
  const int workers_;
};

}  // namespace

std::unique_ptr<BatchSource> read_warped(ReadRequest request) {
  return std::make_unique<WarpedReading>(std::move(request));
}

}  // namespace cucim
