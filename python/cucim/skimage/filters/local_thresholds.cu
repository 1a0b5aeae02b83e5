// Thresholds from the mean and the deviation of a window. The variance is a small difference of
// large sums, so those are in double precision.

#include "windows.cuh"

template <class F>
struct ValueAndSquare {
  template <class T>
  __device__ Pixel<F, 2> operator()(T sample) const {
    return {{F(sample), F(sample) * F(sample)}};
  }
};

// Niblack's and Sauvola's thresholds are both mean * (a + b * deviation) + c * deviation.
template <class F>
struct LocalThreshold {
  F window_size, a, b, c;

  __device__ F operator()(Sums<2> sums) const {
    const F mean = F(sums[0]) / window_size;
    const F deviation = sqrt(variance(mean, F(sums[1]) / window_size));
    return mean * (a + b * deviation) + c * deviation;
  }

  // A flat window must have no variance, which a fused subtraction would give it.
  static __device__ F variance(F mean, F mean_square) {
    return greatest(mean_square - unfused_product(mean, mean), F(0));
  }
};
