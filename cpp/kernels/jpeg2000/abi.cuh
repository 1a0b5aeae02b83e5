// What the host hands to the JPEG 2000 kernels. Both compile this file.
#pragma once

// A code block is worked through in cells of 4 x 4 coefficients, in rows of cells called stripes.
constexpr int kCellSide = 4, kMostCells = 256;

// The contexts of T.800, annex D. The nine for significance and the five for signs come first.
constexpr int kFirstSignContext = 9, kLoneRefinementContext = 14, kCrowdedRefinementContext = 15,
              kLaterRefinementContext = 16, kRunContext = 17, kUniformContext = 18, kContexts = 19;

// A state of the arithmetic decoder. From the highest bit: the 16 bits of the less probable
// symbol's share, the more probable symbol, and the states after a less and a more probable one.
using MqState = u32;
constexpr int kMqSymbolShift = 15, kMqAfterLessShift = 8, kMqStates = 94;

// A neighbourhood is 9 bits: the columns from right to left, each from top to bottom.
constexpr u32 kRightNeighbour = 1 << 1, kUpperNeighbour = 1 << 3, kLowerNeighbour = 1 << 5,
              kLeftNeighbour = 1 << 7;
constexpr u32 kNearNeighbours =
    kRightNeighbour | kUpperNeighbour | kLowerNeighbour | kLeftNeighbour;

struct alignas(16) BlockTables {
  MqState states[kMqStates];
  u8 first_states[kContexts];
  u8 significance[3][512];  // by CodedBlock::orientation and the significant neighbourhood
  // By the near neighbours that are negative | those that are significant >> 1.
  // Twice the context, and one more if the symbol is the opposite of the sign.
  u8 signs[256];
};

// The bits of a code block, 16 for each cell: its signs, then its planes from the highest down.
struct BitPlanes {
  u16* cells;
  u16 width, height;
  u8 passes;

  __device__ int cells_across() const { return (width + kCellSide - 1) / kCellSide; }
  __device__ int stripes() const { return (height + kCellSide - 1) / kCellSide; }
  __device__ int cell_count() const { return cells_across() * stripes(); }
  // The first plane has one pass, and the others three.
  __device__ int planes() const { return (passes + 4) / 3; }
};

struct CodedBlock {
  BitPlanes bits;
  const u8* bytes;
  u32 byte_count, orientation;
};
constexpr int kMostBlocksSideBySide = 8;

// Coefficients and samples share one array for each component, where the wavelet is inverted in
// place. They are integers for the 5/3 wavelet, and the bits of floats for the 9/7.
struct Lattice {
  i32* corner;
  i64 column_step, row_step;
};

struct QuantisedBlock {
  BitPlanes bits;
  Lattice target;
  i32 lowest_plane;
  float half_step;  // zero for the 5/3 wavelet
};

// The part of one resolution that is needed. Low coefficients stand at even coordinates.
struct WaveletWindow {
  Lattice samples;
  i32 left, top, width, height;
};

struct WaveletJob {
  i32 first_window, window_count;
  i32 is_reversible;
};

struct Jpeg2000Component {
  i32* samples;
  i32 width, height, x_shift, y_shift;
};

constexpr int kJpeg2000Components = 4;

struct Jpeg2000Picture {
  Jpeg2000Component components[kJpeg2000Components];
  i32 component_count, precision, is_signed;
  i32 is_reversible, has_colour_transform, is_ycbcr;
};

struct Jpeg2000Placement {
  u8* target;
  i64 row_bytes;
  const Jpeg2000Picture* picture;
  i32 x, y, width, height;
};

constexpr int kDequantiseThreads = 128, kWaveletThreads = 256;
