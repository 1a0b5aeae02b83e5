// The headers of a JPEG 2000 codestream (T.800, annex A), and of the JP2 file around it (annex I).
#pragma once

#include <array>
#include <vector>

#include "cucim/geometry.h"
#include "cucim/io/source.h"

namespace cucim::jpeg2000 {

// Thrown for a stream that is rare or irregular. OpenJPEG has the last word on those.
struct Unsupported {};

inline void require(bool holds) {
  if (!holds) throw Unsupported{};
}

// The base 2 logarithms of a width and a height.
struct Exponents {
  int x = 0, y = 0;
};

constexpr int kMostLevels = 20, kMostComponents = 4;

struct Coding {
  int levels = 0;  // of the wavelet; there is one resolution more
  bool is_reversible = false;
  Exponents block;
  std::array<Exponents, kMostLevels + 1> precincts;  // by resolution
};

struct Quantisation {
  struct Step {
    int exponent, mantissa;
  };

  int guard_bits = 0;
  std::vector<Step> steps;  // the lowest band, then three for each further resolution
};

struct Component {
  Exponents subsampling;
  Coding coding;
  Quantisation quantisation;
};

// The loops over layers, resolutions, components and positions, outermost first.
enum class Progression { lrcp, rlcp, rpcl, pcrl, cprl };

// A codestream is a grid of tiles of its own. Slides nearly always have one.
struct TileData {
  Rect area;
  std::vector<Bytes> parts;
};

struct Header {
  Rect image;
  int precision = 0;
  bool is_signed = false;
  std::vector<Component> components;
  Progression progression = Progression::lrcp;
  int layers = 0;
  bool has_colour_transform = false, is_called_ycbcr = false;
  bool may_mark_packets = false, marks_packet_headers = false;
  std::vector<TileData> tiles;
  bool has_end_marker = false;
};

// The result points into `stream`. Throws Unsupported.
Header read_header(Bytes stream);

}  // namespace cucim::jpeg2000
