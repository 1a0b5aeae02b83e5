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
