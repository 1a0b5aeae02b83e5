// Comparisons of two images.

#include "pointwise.cuh"

// The squared difference, and the first image's value and square.
template <class F>
struct ErrorTerms {
  template <class A, class B>
  __device__ Pixel<F, 3> operator()(A a, B b) const {
    return {{(F(a) - F(b)) * (F(a) - F(b)), F(a), F(a) * F(a)}};
  }
};

enum class Norm { none, euclidean, mean, min_max };

// From the sums of `ErrorTerms`: the mean squared error, or its root over a norm of the first
// image.
template <Norm By, class T>
struct MeanError {
  double pixels;
  const T* extremes;

  __device__ double operator()(Pixel<double, 3> sums) const {
    const double error = sums[0] / pixels;
    if (By == Norm::none) return error;
    if (By == Norm::euclidean) return sqrt(error) / sqrt(sums[2] / pixels);
    if (By == Norm::mean) return sqrt(error) / (sums[1] / pixels);
    return sqrt(error) / (double(Computed<T>(extremes[1])) - Computed<T>(extremes[0]));
  }
};

struct Decibels {
  double pixels, range;
  __device__ double operator()(Pixel<double, 3> sums) const {
    return 10 * log10(range * range / (sums[0] / pixels));
  }
};

// The place of two values in a joint histogram. The last edge belongs to the last bin.
struct JointBin {
  const double *first_edges, *second_edges;
  i64 first_bins, second_bins;

  static __device__ i64 find(double value, const double* edges, i64 bins) {
    if (!(value >= edges[0] && value <= edges[bins])) return -1;
    int low = 0, high = int(bins);
    while (high - low > 1) {
      const int middle = (low + high) / 2;
      (value >= edges[middle] ? low : high) = middle;
    }
    return low;
  }

  template <class A, class B>
  __device__ i64 operator()(A a, B b) const {
    const i64 row = find(a, first_edges, first_bins), column = find(b, second_edges, second_bins);
    return (row | column) < 0 ? -1 : row * second_bins + column;
  }
};

// At a pixel that is no gap, the distance given for it and 1.
struct OutsideGaps {
  __device__ Pixel<double, 2> operator()(bool is_gap, double distance) const {
    return {{is_gap ? 0 : distance, double(!is_gap)}};
  }
};

struct IsZero {
  template <class T>
  __device__ bool operator()(T value) const {
    return value == 0;
  }
};
