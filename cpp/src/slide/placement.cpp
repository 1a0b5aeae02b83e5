#include "cucim/slide/placement.h"

#include <bitset>

#include "cucim/error.h"
#include "support/text.h"

namespace cucim {
namespace {

constexpr int kMostLayers = 256;

Placement::Layers pull_apart(const Placement& placement) {
  std::vector<Part> parts = placement.parts();
  std::vector<std::uint8_t> layer_of;
  int count = 1;
  for (Part& part : parts) {
    std::bitset<kMostLayers> is_taken;
    for (const std::uint32_t other : placement.touching(part.shown())) {
      if (other < layer_of.size()) is_taken.set(layer_of[other]);
    }
    if (is_taken.all()) throw FormatError(concat("over ", kMostLayers, " images lie on one spot"));
    int layer = 0;
    while (is_taken[layer]) ++layer;
    layer_of.push_back(std::uint8_t(layer));
    count = std::max(count, layer + 1);
    const Point corner = Placement::place_of_layer(layer);
    part.at = {part.at.x + corner.x, part.at.y + corner.y};
  }
  return {count, std::move(layer_of), std::make_shared<Placement>(std::move(parts))};
}

}  // namespace

Placement::Placement(std::vector<Part> parts, Shifts shifts)
    : parts_(std::move(parts)), shifts_(std::move(shifts)) {
  for (const Part& part : parts_) {
    largest_ = {std::max(largest_.width, part.stored.width),
                std::max(largest_.height, part.stored.height)};
  }
  corners_.reserve(parts_.size());
  for (const Part& part : parts_)
    corners_.push_back({band_of(part.at.y), part.at.x, std::uint32_t(corners_.size())});
  std::ranges::stable_sort(corners_);  // which is quicker for parts that come row by row
}

Placement::~Placement() { delete layers_.load(); }

std::int64_t Placement::band_of(std::int64_t y) const {
  return (y < 0 ? y - largest_.height + 1 : y) / largest_.height;
}

std::vector<std::uint32_t> Placement::touching(Rect area) const {
  std::vector<std::uint32_t> found;
  const std::int64_t left = area.x - largest_.width + 1, last_band = band_of(area.bottom() - 1);
  const auto first_in = [&](std::int64_t band) {
    return std::ranges::lower_bound(corners_, Corner{band, left, 0});
  };
  auto corner = first_in(band_of(area.y - largest_.height + 1));
  while (corner != corners_.end() && corner->band <= last_band) {
    if (corner->x < left || corner->x >= area.right()) {
      corner = first_in(corner->band + (corner->x >= left));
      continue;
    }
    if (!parts_[corner->part].shown().overlap(area).empty()) found.push_back(corner->part);
    ++corner;
  }
  std::ranges::sort(found);
  return found;
}

// No lock, which a fork could leave held: threads that race both work, and one result is kept.
const Placement::Layers& Placement::layers() const {
  const Layers* known = layers_.load();
  if (known) return *known;
  auto made = std::make_unique<Layers>(pull_apart(*this));
  return layers_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

}  // namespace cucim
