// What `measure_regions` can measure.

#include "regions.cuh"
#include "scan.cuh"

constexpr double kPi = 3.141592653589793, kRootOfTwo = 1.4142135623730951;

#define TERMS                                                                                      \
  template <class Label, int N>                                                                    \
  __device__ __forceinline__ auto terms(const Patch<Label, N>& patch, const Coordinates<N>& local) \
      const

#define FINISH                                                                               \
  template <class Label, int N>                                                              \
  __device__ __forceinline__ void finish(const Patch<Label, N>& patch, const double* values, \
                                         double* results) const

// Measures whose results are their merged terms.
template <int Values, class Merge = Sum>
struct MergedTerms {
  static constexpr int kValues = Values;
  using Combine = Merge;

  FINISH {
#pragma unroll
    for (int slot = 0; slot < Values; ++slot) patch.entry(results, slot) = values[slot];
  }
};

// Turns a symmetric matrix until it is diagonal (Jacobi). Gives its eigenvalues, greatest first.
template <int N>
__device__ __forceinline__ Pixel<double, N> eigenvalues(double (&matrix)[N][N]) {
#pragma unroll 1
  for (int turn = 0; turn < (N == 2 ? 1 : 24); ++turn) {
    const double off = matrix[0][1], gap = (matrix[1][1] - matrix[0][0]) / 2;
    const double tangent = off ? off / (gap + copysign(sqrt(gap * gap + off * off), gap)) : 0;
    matrix[0][0] -= tangent * off;
    matrix[1][1] += tangent * off;
    if constexpr (N == 3) {  // the axes also move on by one, so that each pair has its turn
      const double cosine = 1 / sqrt(1 + tangent * tangent), first = matrix[0][0];
      matrix[0][1] = cosine * (matrix[1][2] + tangent * matrix[0][2]);
      matrix[1][2] = cosine * (matrix[0][2] - tangent * matrix[1][2]);
      matrix[0][2] = 0;
      matrix[0][0] = matrix[1][1];
      matrix[1][1] = matrix[2][2];
      matrix[2][2] = first;
    }
  }
  Pixel<double, N> sorted;
  for (int i = 0; i < N; ++i) sorted[i] = max(matrix[i][i], 0.0);
  for (int step = 0; step < 2 * N - 3; ++step) {
    const double a = sorted[step % 2], b = sorted[step % 2 + 1];
    sorted[step % 2] = max(a, b);
    sorted[step % 2 + 1] = min(a, b);
  }
  return sorted;
}

// All that follows from the moments up to the second order. They are sums of integers, so a
// symmetric region has an exactly symmetric tensor. `shape_rows` in regions.py names the results.
template <int Axes>
struct Shape {
  static constexpr int kValues = Axes + Axes * (Axes + 1) / 2;
  using Combine = Sum;
  double spacing[Axes];

  static constexpr __device__ int pair(int i, int j) { return Axes + i * (i + 1) / 2 + j; }

  TERMS {
    Pixel<double, kValues> terms;
    for (int i = 0; i < N; ++i) {
      terms[i] = double(u32(local[i]));
      for (int j = 0; j <= i; ++j) terms[pair(i, j)] = terms[i] * terms[j];
    }
    return terms;
  }

  FINISH {
    const double n = patch.pixels;
    int row = 0;
    const auto put = [&](double value) { patch.entry(results, row++) = value; };
    double volume = 1, tensor[N][N] = {};
    for (int i = 0; i < N; ++i) {
      volume *= spacing[i];
      for (int j = 0; j <= i; ++j) {
        const double covariance =
            (n * values[pair(i, j)] - values[i] * values[j]) / (n * n) * spacing[i] * spacing[j];
        if (j < i) tensor[i][j] = tensor[j][i] = -covariance;
        for (int other = 0; other < N; ++other) {
          if (j == i && other != i) tensor[other][other] += covariance;
        }
      }
    }
    put(n * volume);
    put(patch.box.count() * volume);
    put(n / patch.box.count());
    put(N == 2 ? sqrt(4 * n * volume / kPi) : cbrt(6 * n * volume / kPi));
    for (int i = 0; i < N; ++i) put((patch.start[i] * n + values[i]) / n * spacing[i]);
    for (int i = 0; i < N; ++i) put(values[i] / n * spacing[i]);
    for (int i = 0; i < N * N; ++i) put(tensor[i / N][i % N]);
    const double skew = tensor[0][1], lead = tensor[1][1] - tensor[0][0];
    const Pixel<double, N> inertia = eigenvalues(tensor);
    for (int i = 0; i < N; ++i) put(inertia[i]);
    if constexpr (N == 2) {
      put(4 * sqrt(inertia[0]));
      put(4 * sqrt(inertia[1]));
      put(inertia[0] ? sqrt(1 - inertia[1] / inertia[0]) : 0);
      put(lead ? atan2(-2 * skew, lead) / 2 : skew < 0 ? kPi / 4 : -kPi / 4);
    } else {
      put(sqrt(max(10 * (inertia[0] + inertia[1] - inertia[2]), 0.0)));
      put(sqrt(max(10 * (inertia[1] + inertia[2] - inertia[0]), 0.0)));
    }
  }
};

template <class T>
struct Mean : MergedTerms<1> {
  const T* image;
  TERMS { return patch.sample(image, local); }
  FINISH { patch.entry(results, 0) = values[0] / patch.pixels; }
};

template <class T>
struct Deviation : MergedTerms<1> {
  const T* image;
  const double* means;

  TERMS {
    const double gap = patch.sample(image, local) - patch.entry(means, 0);
    return gap * gap;
  }
  FINISH { patch.entry(results, 0) = sqrt(values[0] / patch.pixels); }
};

template <class T>
struct Range : MergedTerms<2, Extremes> {
  const T* image;
  TERMS { return patch.sample(image, local); }
};

// Powers 0 to 3 along each axis. With no `image` pixels weigh 1; with no `centres` it is the
// corner.
template <class T, int Axes>
struct Moments : MergedTerms<1 << 2 * Axes> {
  const T* image;
  const double* centres;
  double spacing[Axes];

  TERMS {
    Pixel<double, 1 << 2 * N> terms;
    terms[0] = image ? patch.sample(image, local) : 1;
#pragma unroll
    for (int axis = N - 1; axis >= 0; --axis) {
      const double lever = local[axis] * spacing[axis] - (centres ? patch.entry(centres, axis) : 0);
      const int known = 1 << 2 * (N - 1 - axis);
#pragma unroll
      for (int i = 1; i < 1 << 2 * N; ++i) {
        if (i >= known && i < 4 * known) terms[i] = terms[i - known] * lever;
      }
    }
    return terms;
  }
};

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
  Cell cell = {1u << kNeighbours<N> / 2, 1, true};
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
struct Euler : MergedTerms<1> {
  TERMS {
    u32 present = 0;
#pragma unroll 1
    for (int neighbour = 0; neighbour < kNeighbours<N>; ++neighbour) {
      Coordinates<N> there = local;
      for (int axis = 0; axis < N; ++axis) there[axis] += step_to<N>(neighbour, axis);
      present |= u32(patch.holds(there)) << neighbour;
    }
    const u32 earlier = present % (1u << kNeighbours<N> / 2);
    int total = 0;
#pragma unroll
    for (int neighbour = 0; neighbour < kNeighbours<N>; ++neighbour) {
      const Cell cell = cell_towards<N>(neighbour);
      const bool counts = CornersConnect ? !(cell.sharers & earlier)
                                         : cell.leads_forward && !(cell.sharers & ~present);
      if (counts) total += cell.sign;
    }
    return CornersConnect && N % 2 ? -total : total;
  }
};

// How often lines enter the region: along the axes, and along the diagonals.
struct Intercepts : MergedTerms<2> {
  TERMS {
    const auto lacks = [&](int y, int x) { return !patch.holds({{local[0] + y, local[1] + x}}); };
    return Pixel<int, 2>{{lacks(0, -1) + lacks(-1, 0), lacks(-1, -1) + lacks(-1, 1)}};
  }
};

// A pixel of the rim adds a length that depends on its neighbours on the rim (Benkrid and Crookes).
template <bool CornersTouch>
struct Perimeter : MergedTerms<1> {
  TERMS {
    u32 present = 0;  // 5 by 5
#pragma unroll 1
    for (int i = 0; i < 25; ++i) {
      present |= u32(patch.holds({{local[0] + i / 5 - 2, local[1] + i % 5 - 2}})) << i;
    }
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
