// How a JPEG 2000 tile is divided into bands, precincts and code blocks (T.800, annex B).
#pragma once

#include "codec/jpeg2000_header.h"

namespace cucim::jpeg2000 {

// One of the four quarters that a level of the wavelet makes.
struct Band {
  int resolution;
  int is_high_x, is_high_y;

  // Its coefficients are 2^level samples apart.
  int level(const Coding& coding) const { return coding.levels - std::max(0, resolution - 1); }
  int number() const { return resolution ? 3 * (resolution - 1) + is_high_x + 2 * is_high_y : 0; }
};

struct CodeBlock {
  int component;
  Band band;
  Rect area;  // in the band's coefficients

  // From the packet headers.
  int zero_planes = 0, passes = 0, length_bits = 3;
  std::size_t byte_count = 0;
};

// The code blocks that one band has in a precinct, row by row.
struct BlockGrid {
  std::size_t first;
  int across, down;
};

// Each layer of a precinct is one packet.
struct Precinct {
  int component, resolution;
  Point corner;  // in the image's pixels
  std::size_t first_grid, grid_count;
};

struct Layout {
  std::vector<CodeBlock> blocks;
  std::vector<BlockGrid> grids;
  std::vector<Precinct> precincts;  // in the order of their first packets
};

// The samples that are left of `area` when one in 2^step is kept.
Rect thinned(Rect area, Exponents step);

// The coefficients of a band that stand for `area` of its resolution.
Rect in_band(Rect area, Band band);

// Throws Unsupported.
Layout lay_out(const Header& header, const TileData& tile);

}  // namespace cucim::jpeg2000
