// Where the pieces of stored tiles are shown, for an image that is no regular grid.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "cucim/geometry.h"

namespace cucim {

// A rectangle of the stored image, and where it is shown.
struct Part {
  Rect stored;
  Point at;

  Rect shown() const { return {at.x, at.y, stored.width, stored.height}; }
  bool operator==(const Part&) const = default;
};

// How a part is moved between pixels, along one axis. It is cut out at a fraction, and shown at
// another, with bilinear weights each time.
struct Shift {
  static constexpr int kFromSteps = 128, kToSteps = 4096;  // in a pixel

  std::int32_t length;  // of what is cut out; any that the part lacks is transparent
  std::uint16_t from, to;
  bool operator==(const Shift&) const = default;
};

// Parts that may overlap. The first is on top.
class Placement {
 public:
  using Shifts = std::vector<std::pair<Shift, Shift>>;  // across and down; for each part, or none

  explicit Placement(std::vector<Part> parts, Shifts shifts = {});
  Placement(const Placement&) = delete;
  ~Placement();

  const std::vector<Part>& parts() const { return parts_; }
  const Shifts& shifts() const { return shifts_; }
  bool is_blended() const { return !shifts_.empty(); }

  // The numbers of the parts that are shown in `area`, from the top down.
  std::vector<std::uint32_t> touching(Rect area) const;

  // The same parts, pulled apart into layers in which none overlaps another. Throws
  // FormatError if that takes too many.
  struct Layers;
  const Layers& layers() const;

  // Layers lie far from each other, and from the edges of their canvas.
  static Point place_of_layer(int layer) { return {1ll << 34, (layer + 1ll) << 34}; }

 private:
  struct Corner {
    std::int64_t band, x;
    std::uint32_t part;
    auto operator<=>(const Corner&) const = default;
  };

  std::int64_t band_of(std::int64_t y) const;

  std::vector<Part> parts_;
  Shifts shifts_;
  Size largest_{1, 1};
  std::vector<Corner> corners_;  // in order. A band is as high as the largest part
  mutable std::atomic<const Layers*> layers_{nullptr};
};

struct Placement::Layers {
  int count;
  std::vector<std::uint8_t> of_part;
  std::shared_ptr<const Placement> apart;
};

}  // namespace cucim
