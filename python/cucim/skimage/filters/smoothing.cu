// What filters do before and after a separable pass.

#include "separable.cuh"

template <class Stored, class F, class Prepare>
struct Sharpen {
  F amount;
  const Stored* extremes;  // of the image; null for an unsigned one
  bool clips;
  Prepare prepare;

  template <class T>
  __device__ F operator()(Pixel<F, 1> blurred, T sample) const {
    const F value = prepare(sample), sharp = value + (value - blurred[0]) * amount;
    const bool is_signed = extremes && F(T(extremes[0])) < 0;
    return clips ? clamp(sharp, F(is_signed ? -1 : 0), F(1)) : sharp;
  }
};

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

  template <class T>
  __device__ F operator()(Pixel<double, 2> sums, T) const {
    const F mean = F(sums[0]) / window_size;
    const F deviation = sqrt(variance(mean, F(sums[1]) / window_size));
    return mean * (a + b * deviation) + c * deviation;
  }

  // A flat window must have no variance, which a fused subtraction would give it.
  static __device__ F variance(F mean, F mean_square) {
    return greatest(mean_square - unfused_product(mean, mean), F(0));
  }
};
