// Regions of a level whose parts lie between pixels. The parts are read in layers, at whole pixels
// and with each tile decoded once, and then shifted and laid over each other.

#include <cmath>

#include "cucim/limits.h"
#include "read/block_reading.h"
#include "read/pixel_steps.h"

namespace cucim {
namespace {

static_assert(Shift::kFromSteps == 1 << abi::kCutBits && Shift::kToSteps == 1 << abi::kShowBits);

class BlendedReading final : public BlockReading {
 public:
  explicit BlendedReading(ReadRequest request)
      : BlockReading(request, request.origins.size()),
        level_(request.level),
        layers_(level_->grid.placement->layers()),
        origins_(std::move(request.origins)),
        across_(request.size.width, longest_side()),
        down_(request.size.height, longest_side()),
        workers_(request.workers) {
    auto apart = std::make_shared<Level>(*level_);
    apart->grid.placement = layers_.apart;
    apart->grid.crop = Size{limits::kCoordinate, limits::kCoordinate};
    request.level = std::move(apart);
    request.size = {across_.length_of(0) + 2, down_.length_of(0) + 2};
    request.origins.clear();
    for (const Block& block : cut_regions({across_.count(), down_.count()}, layers_.count)) {
      for (int layer = 0; layer < layers_.count; ++layer)
        request.origins.push_back(source_origin(block, layer));
    }
    read_sources(std::move(request));
  }

 private:
  std::int64_t longest_side() const { return std::int64_t(1024 / std::sqrt(layers_.count)); }

  Rect area_of(const Block& block) const {
    const auto [x, y] = origins_[block.region];
    return {x + across_.start_of(block.column), y + down_.start_of(block.row),
            across_.length_of(block.column), down_.length_of(block.row)};
  }

  Point source_origin(const Block& block, int layer) const {
    const Rect area = area_of(block);
    if (area.overlap(Rect::of(level_->size())).empty()) return {-limits::kSide, 0};
    const Point corner = Placement::place_of_layer(layer);
    return {corner.x + area.x - 1, corner.y + area.y - 1};
  }

  void make(const Pixels& source, const Pixels& target,
            std::span<const Arrival> arrivals) override {
    const Placement& placement = *level_->grid.placement;
    std::vector<abi::BlendBlock> blocks;
    std::vector<abi::BlendPiece> pieces;
    for (const auto& [block, pixels, region] : arrivals) {
      std::uint8_t* const first = region + down_.start_of(block.row) * target.row_bytes() +
                                  across_.start_of(block.column) * target.channels;
      const Rect area = area_of(block), shown = area.overlap(Rect::of(level_->size()));
      abi::BlendBlock& made = blocks.emplace_back(abi::BlendBlock{
          pixels, first, int(pieces.size()), 0, int(area.width), int(area.height), 0, 0, 0, 0});
      if (shown.empty()) continue;
      made.left = int(shown.x - area.x), made.right = int(shown.right() - area.x);
      made.top = int(shown.y - area.y), made.bottom = int(shown.bottom() - area.y);
      for (const std::uint32_t number : placement.touching(shown.grown(1))) {
        const auto& [stored, at] = placement.parts()[number];
        const auto& [across, down] = placement.shifts()[number];
        pieces.push_back(
            {{int(at.x - area.x), across.length, int(stored.width), across.from, across.to},
             {int(at.y - area.y), down.length, int(stored.height), down.from, down.to},
             layers_.of_part[number]});
        ++made.piece_count;
      }
    }
    blend(source, target, blocks, pieces, level_->fill, workers_);
  }

  const std::shared_ptr<const Level> level_;
  const Placement::Layers& layers_;
  const std::vector<Point> origins_;
  const Blocks across_, down_;
  const int workers_;
};

}  // namespace

std::unique_ptr<BatchSource> read_blended(ReadRequest request) {
  return std::make_unique<BlendedReading>(std::move(request));
}

}  // namespace cucim
