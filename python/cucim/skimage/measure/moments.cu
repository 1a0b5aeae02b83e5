// Moments of images and of points, and what follows from them. Moments are in C order, with the
// powers 0 to `Order` along each of `N` axes.

#include "complex.cuh"
#include "pointwise.cuh"

constexpr int kLanes = 32;  // threads that read side by side, whatever the width of a wave
constexpr int kPixelsPerStretch = 16;

constexpr __device__ int term_count(int axes, int order) {
  int count = 1;
  for (int axis = 0; axis < axes; ++axis) count *= order + 1;
  return count;
}

// From the terms of the last `Known` axes, at the front, to those of all.
template <int N, int Order, int Known>
__device__ __forceinline__ void raise(Pixel<double, term_count(N, Order)>& terms,
                                      const Pixel<double, N>& levers) {
  if constexpr (Known < N) {
    constexpr int kKnown = term_count(Known, Order);
#pragma unroll
    for (int i = kKnown; i < kKnown * (Order + 1); ++i) {
      terms[i] = terms[i - kKnown] * levers[N - 1 - Known];
    }
    raise<N, Order, Known + 1>(terms, levers);
  }
}

struct Centre {
  const double* coordinates;  // null for the origin
  __device__ double operator[](int axis) const { return coordinates ? coordinates[axis] : 0; }
};

// Takes the index of a stretch: some pixels of a row, kLanes apart.
template <class T, int N, int Order>
struct StretchMoments {
  const T* image;
  Centre centre;
  Coordinates<N> stretches;
  i64 width;
  Pixel<double, N> spacing;

  __device__ auto operator()(i64 index) const {
    const Coordinates<N> at = unravel(index, stretches);
    const i64 x = at[N - 1] / kLanes * kLanes * kPixelsPerStretch + at[N - 1] % kLanes;
    split_off(index, stretches[N - 1]);
    const T* pixels = image + index * width + x;
    Pixel<double, N> levers;
    for (int axis = 0; axis < N; ++axis) {
      levers[axis] = (axis < N - 1 ? at[axis] : x) * spacing[axis] - centre[axis];
    }
    const int room = min(width - x, i64(kLanes * kPixelsPerStretch));
    Computed<T> samples[kPixelsPerStretch];
#pragma unroll
    for (int i = 0; i < kPixelsPerStretch; ++i) {
      samples[i] = i * kLanes < room ? Computed<T>(pixels[i * kLanes]) : Computed<T>(0);
    }
    Pixel<double, term_count(N, Order)> terms = {};
#pragma unroll
    for (int i = 0; i < kPixelsPerStretch; ++i) {
      double term = samples[i];
      const double lever = levers[N - 1] + i * kLanes * spacing[N - 1];
#pragma unroll
      for (int power = 0; power <= Order; ++power, term *= lever) terms[power] += term;
    }
    raise<N, Order, 1>(terms, levers);
    return terms;
  }
};

template <int N, int Order>
struct PointMoments {
  Centre centre;

  template <class Point>
  __device__ auto operator()(Point point) const {
    Pixel<double, N> levers;
    for (int axis = 0; axis < N; ++axis) levers[axis] = point[axis] - centre[axis];
    Pixel<double, term_count(N, Order)> terms = {{1}};
    raise<N, Order, 0>(terms, levers);
    return terms;
  }
};

// From the moments of order 1.
template <int N>
struct Centroid {
  __device__ Pixel<double, N> operator()(const Pixel<double, 1 << N>& moments) const {
    Pixel<double, N> centroid;
    for (int axis = 0; axis < N; ++axis) centroid[axis] = moments[1 << (N - 1 - axis)] / moments[0];
    return centroid;
  }
};

// From the central moments of order 2.
template <int N>
struct Inertia {
  template <class Moments>
  __device__ Pixel<double, N * N> operator()(const Moments& mu) const {
    const auto covariance = [&](int i, int j) {
      return double(mu[term_count(N - 1 - i, 2) + term_count(N - 1 - j, 2)]) / mu[0];
    };
    Pixel<double, N * N> tensor;
#pragma unroll
    for (int i = 0; i < N * N; ++i) {
      tensor[i] = i / N == i % N ? 0 : -covariance(i / N, i % N);
#pragma unroll
      for (int other = 0; other < N; ++other) {
        if (i / N == i % N && other != i / N) tensor[i] += covariance(other, other);
      }
    }
    return tensor;
  }
};

// Clears the moments about the centroid that are of order 1, or of more than `Order`.
template <int N, int Order>
struct AboutCentroid {
  template <class Moments>
  __device__ Moments operator()(Moments mu) const {
#pragma unroll
    for (int i = 0; i < term_count(N, Order); ++i) {
      int order = 0;
      for (int rest = i; rest; rest /= Order + 1) order += rest % (Order + 1);
      if (order == 1 || order > Order) mu[i] = 0;
    }
    return mu;
  }
};

// Takes a central moment, its order (negative if it is not wanted), and the mass.
struct ScaleFree {
  double axes, pixel_size;
  __device__ double operator()(double moment, double order, double mass) const {
    if (order < 2) return order < 0 ? 0 : not_a_number();
    return moment / pow(pixel_size, order) / pow(mass, order / axes + 1);
  }
};

// From the normalised moments of a plane up to order 3, by way of the complex moments.
struct HuInvariants {
  template <class T>
  __device__ Pixel<double, 7> operator()(const Pixel<T, 16>& moments) const {
    using Number = Complex<double>;
    const auto nu = [&](int down, int across) { return double(moments[4 * down + across]); };
    const Number second = {{nu(2, 0) - nu(0, 2), 2 * nu(1, 1)}};
    const Number third = {{nu(3, 0) - 3 * nu(1, 2), 3 * nu(2, 1) - nu(0, 3)}};
    const Number mixed = {{nu(3, 0) + nu(1, 2), nu(2, 1) + nu(0, 3)}};
    const Number twice = conjugate(times(mixed, mixed));
    const Number skew = times(times(third, twice), conjugate(mixed));
    return {{nu(2, 0) + nu(0, 2), power_of(second), power_of(third), power_of(mixed), skew[0],
             times(second, twice)[0], skew[1]}};
  }
};
