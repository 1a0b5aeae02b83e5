#include "cucim/slide/warp.h"

#include <cmath>
#include <stdexcept>

namespace cucim {

Mesh::Mesh(Size nodes, std::vector<Exact> positions)
    : nodes_(nodes), positions_(std::move(positions)) {
  constexpr double kFarthest = 1e12;
  const auto is_near = [](Exact it) { return std::abs(it.x) + std::abs(it.y) < kFarthest; };
  if (std::min(nodes.width, nodes.height) < 2 || nodes.area() != std::ssize(positions_) ||
      !std::ranges::all_of(positions_, is_near)) {
    throw std::invalid_argument("a mesh needs at least two by two finite positions");
  }
}

Exact Mesh::at(double column, double row) const {
  const auto left = std::int64_t(std::clamp<double>(column, 0, nodes_.width - 2));
  const auto top = std::int64_t(std::clamp<double>(row, 0, nodes_.height - 2));
  const auto between = [](Exact first, Exact second, double share) {
    return Exact{first.x + share * (second.x - first.x), first.y + share * (second.y - first.y)};
  };
  const Exact *above = &positions_[top * nodes_.width + left], *below = above + nodes_.width;
  return between(between(above[0], above[1], column - left),
                 between(below[0], below[1], column - left), row - top);
}

}  // namespace cucim
