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
// scikit-image forms the variance of a float32 image in float32, and of any other in double.
template <class F, class Precise>
struct LocalThreshold {
  F window_size, a, b, c;

  __device__ F operator()(Sums<2> sums) const {
    const F mean = F(sums[0]) / window_size, deviation = sqrt(variance(sums, mean));
    return mean * (a + b * deviation) + c * deviation;
  }

  // A flat window must have no variance, which a fused subtraction would give it.
  __device__ F variance(Sums<2> sums, F mean) const {
    if constexpr (kSame<F, Precise>) {
      return greatest(F(sums[1]) / window_size - unfused_product(mean, mean), F(0));
    } else {
      const double spread =
          unfused_product(sums[1], double(window_size)) - unfused_product(sums[0], sums[0]);
      return greatest(F(spread), F(0)) / (window_size * window_size);
    }
  }
};
