// Measures of a binary shape that are sums over its pixels. A rule gets the pattern around a pixel:
// a bit for each neighbour in a box of `kSide`, in raster order.

#include "lattice.cuh"
#include "pointwise.cuh"

constexpr int kPixelsPerStrip = 16;

constexpr __device__ int pattern_size(int axes, int side) {
  return (axes > 0 ? side : 1) * (axes > 1 ? side : 1) * (axes > 2 ? side : 1);
}

template <int N, int Side = 3>
constexpr __device__ int step_to(int neighbour, int axis) {
  return neighbour / pattern_size(N - 1 - axis, Side) % Side - Side / 2;
}

// The cell of a pixel that lies towards `neighbour` (a corner, an edge, a face, or with the pixel
// itself its inside): which pixels share it, and -1 to the power of the axes along which it is
// thin.
struct Cell {
  u32 sharers;
  int sign;
  bool leads_forward;
};

template <int N>
constexpr __device__ Cell cell_towards(int neighbour) {
  Cell cell = {1u << pattern_size(N, 3) / 2, 1, true};
  for (int axis = N - 1, stride = 1; axis >= 0; --axis, stride *= 3) {
    const int step = step_to<N>(neighbour, axis);
    if (step == 0) continue;
    cell.sharers |= step < 0 ? cell.sharers >> stride : cell.sharers << stride;
    cell.sign = -cell.sign;
    cell.leads_forward &= step > 0;
  }
  return cell;
}

// Counts cells with alternating signs. If corners connect, those of the pixels as closed cubes,
// each for the first pixel that has it. If not, those of the grid that joins the pixels' centres.
template <bool CornersConnect>
struct Euler {
  static constexpr int kSide = 3;

  template <int N>
  static __device__ __forceinline__ int of(u32 present) {
    const u32 earlier = present % (1u << pattern_size(N, 3) / 2);
    int total = 0;
#pragma unroll
    for (int neighbour = 0; neighbour < pattern_size(N, 3); ++neighbour) {
      const Cell cell = cell_towards<N>(neighbour);
      const bool counts = CornersConnect ? !(cell.sharers & earlier)
                                         : cell.leads_forward && !(cell.sharers & ~present);
      if (counts) total += cell.sign;
    }
    return CornersConnect && N % 2 ? -total : total;
  }
};

// Crofton's perimeter, from how often lines enter the shape: along the axes, and the diagonals.
template <bool WithDiagonals>
struct Crofton {
  static constexpr int kSide = 3;

  template <int N>
  static __device__ __forceinline__ double of(u32 present) {
    constexpr double kQuarterTurn = 1.5707963267948966, kRootOfHalf = 0.7071067811865476;
    const int straight = __popc(~present & 0b001'010), diagonal = __popc(~present & 0b101);
    return (WithDiagonals ? (straight + diagonal * kRootOfHalf) / 2 : straight) * kQuarterTurn;
  }
};

// A pixel of the rim adds a length that depends on its neighbours on the rim (Benkrid and Crookes).
template <bool CornersTouch>
struct Perimeter {
  static constexpr int kSide = 5;

  template <int N>
  static __device__ __forceinline__ double of(u32 present) {
    constexpr double kRootOfTwo = 1.4142135623730951;
    const u32 across = present & present << 1 & present >> 1;
    const u32 column = CornersTouch ? across : present;
    const u32 rim = present & ~(across & column << 5 & column >> 5);
    if (!(rim >> 12 & 1)) return 0.0;
    const int sides = __popc(rim & 0b00100'01010'00100'00000);
    const int corners = __popc(rim & 0b01010'00000'01010'00000);
    if ((sides == 2 || sides == 3) && corners < 3) return 1.0;
    if ((sides == 0 && corners == 2) || (sides == 1 && corners == 3)) return kRootOfTwo;
    return sides == 1 && (corners == 1 || corners == 2) ? (1 + kRootOfTwo) / 2 : 0.0;
  }
};

// The sum of a rule over a strip of a mask, along its first axis. Each step adds one slice of bits.
template <class Rule, int N>
struct StripOfPatterns {
  static constexpr int kSide = Rule::kSide, kSlice = pattern_size(N - 1, kSide);
  const bool* mask;
  Lattice<N> lattice, strips;

  __device__ double operator()(i64 index) const {
    Coordinates<N> here = strips.point(index);
    const i64 top = here[0] * kPixelsPerStrip, pitch = strips.count() / strips.size[0];
    here[0] = 0;
    i64 beside[kSlice];  // in the first slice of the mask
#pragma unroll
    for (int i = 0; i < kSlice; ++i) {
      int step[N] = {};
      for (int axis = 1; axis < N; ++axis) step[axis] = step_to<N, kSide>(i, axis);
      beside[i] = lattice.inside(here, step);
    }
    double sum = 0;
    u32 present = 0;
#pragma unroll 4
    for (int row = -(kSide / 2); row < kPixelsPerStrip + kSide / 2; ++row) {
      present >>= kSlice;
#pragma unroll
      for (int i = 0; i < kSlice; ++i) {
        const bool is_inside = u64(top + row) < u64(lattice.size[0]) && beside[i] >= 0;
        const u32 bit = is_inside ? mask[(top + row) * pitch + beside[i]] : false;
        present |= bit << (kSlice * (kSide - 1) + i);
      }
      if (row >= kSide / 2 && present >> kSlice * kSide / 2 & 1)
        sum += Rule::template of<N>(present);
    }
    return sum;
  }
};
