// What `measure_regions` can measure.

#include "patterns.cuh"
#include "regions.cuh"
#include "scan.cuh"

constexpr double kPi = 3.141592653589793;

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

// The sum of a rule of `patterns.cuh` over the region.
template <class Rule>
struct OfPatterns : MergedTerms<1> {
  TERMS {
    constexpr int kSide = Rule::kSide;
    u32 present = 0;
#pragma unroll 1
    for (int neighbour = 0; neighbour < pattern_size(N, kSide); ++neighbour) {
      Coordinates<N> there = local;
      for (int axis = 0; axis < N; ++axis) there[axis] += step_to<N, kSide>(neighbour, axis);
      present |= u32(patch.holds(there)) << neighbour;
    }
    return Rule::template of<N>(present);
  }
};
