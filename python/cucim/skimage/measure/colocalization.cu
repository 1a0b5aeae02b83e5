// Sums over the pixels of two images that lie within a mask. The first counts the mask's values
// that are neither 0 nor 1.

#include "pointwise.cuh"

template <int N, class Mask>
__device__ __forceinline__ Pixel<double, N> within(Mask mask, Pixel<double, N> terms) {
  if (mask != 1) terms = {{double(mask != 0)}};
  return terms;
}

// The pixels, and the sums of both images.
struct Totals {
  template <class A, class B, class Mask = bool>
  __device__ auto operator()(A a, B b, Mask mask = true) const {
    return within<4>(mask, {{0, 1, double(a), double(b)}});
  }
};

// Of the values less their means, which come from `Totals`: the count, sums, squares and product.
struct Deviations {
  const double* totals;

  template <class A, class B, class Mask = bool>
  __device__ auto operator()(A a, B b, Mask mask = true) const {
    const double share = 1 / totals[1], x = a - totals[2] * share, y = b - totals[3] * share;
    return within<7>(mask, {{0, 1, x, y, x * x, y * y, x * y}});
  }
};

// The negative values of each image, the squares and the product.
struct Products {
  template <class A, class B, class Mask = bool>
  __device__ auto operator()(A a, B b, Mask mask = true) const {
    const double x = a, y = b;
    return within<6>(mask, {{0, double(x < 0), double(y < 0), x * x, y * y, x * y}});
  }
};

// The first image's values that are negative, and that are neither 0 nor 1; the latter of the
// second image; the first image's sum, and its part where the second is 1.
struct Shares {
  template <class A, class B, class Mask = bool>
  __device__ auto operator()(A a, B b, Mask mask = true) const {
    auto terms = within<6>(mask, {{0, double(double(a) < 0), 0, 0, double(a), b ? double(a) : 0}});
    terms[2] = a != 0 && a != 1, terms[3] = b != 0 && b != 1;
    return terms;
  }
};
