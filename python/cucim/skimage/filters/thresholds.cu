// The number and the sum of the finite values up to a threshold, and of those above it. Values
// are measured from `origin`.

#include "pointwise.cuh"

template <class F>
struct SplitAt {
  F origin, threshold;
  template <class T>
  __device__ Pixel<double, 4> operator()(T sample) const {
    const F value = F(sample) - origin;
    if (!isfinite(value)) return {};
    if (value > threshold) return {{0, 0, 1, double(value)}};
    return {{1, double(value), 0, 0}};
  }
};
