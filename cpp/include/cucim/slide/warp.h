#pragma once

#include <memory>
#include <vector>

#include "cucim/geometry.h"

namespace cucim {

// Points on a regular grid, and where each lies in another picture. Between them it is bilinear.
// In all of these coordinates, the first pixel runs from 0 to 1.
class Mesh {
 public:
  // Row by row. Throws std::invalid_argument unless they are finite, and at least two by two.
  Mesh(Size nodes, std::vector<Exact> positions);

  // Given in steps of the grid. Beyond it, its outer cells go on.
  Exact at(double column, double row) const;

 private:
  Size nodes_;
  std::vector<Exact> positions_;
};

// How a level shows its stored image bent onto another grid of pixels.
struct Warp {
  Size size;
  std::shared_ptr<const Mesh> mesh;
  double spacing;     // of the mesh's points, in the pixels that are shown
  double downsample;  // the mesh's units in one stored pixel
  double step;        // if over 1, so many stored pixels are first averaged, against aliasing
  bool blends;        // or else picks the nearest pixel, as labels need
};

}  // namespace cucim
