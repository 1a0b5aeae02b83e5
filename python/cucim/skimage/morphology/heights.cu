// What reconstruction checks, and the steps around it that find extrema of some height.

#include "pointwise.cuh"

struct IsAbove {
  template <class A, class B>
  __device__ bool operator()(A a, B b) const {
    if constexpr (kIsFloat<A> || kIsFloat<B> || kIsSigned<A> != kIsSigned<B>) {
      return double(a) > double(b);
    } else {
      return a > b;
    }
  }
};

// The image, moved by a height in the type F, and by a share of each value that covers the
// rounding of that.
template <class Stored, class F>
struct Shifted {
  double height, share, low, high;

  __device__ double operator()(double value) const {
    using Real = Computed<F>;
    const Real slack = convert<Stored>(Computed<Stored>(share) * Computed<Stored>(fabs(value)));
    const Real moved = convert<F>(Real(value) + Real(height));
    return clamp(double(moved + (height > 0 ? slack : -slack)), low, high);
  }
};

template <class F>
struct IsApart {
  double height;
  template <class A, class B>
  __device__ bool operator()(A a, B b) const {
    return fabs(F(a) - F(b)) >= height;
  }
};
