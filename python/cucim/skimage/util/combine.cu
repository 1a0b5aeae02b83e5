// One image made of several.

#include "pointwise.cuh"

template <class F, bool Blends>
struct Compare {
  template <class A, class B>
  __device__ F operator()(A a, B b) const {
    const F first = as_unit<F>(a), second = as_unit<F>(b);
    return Blends ? (first + second) / 2 : fabs(second - first);
  }
};

// What equal tiles leave over shows the second image.
template <class F>
struct Checkerboard {
  Coordinates<2> shape, tile, tiles;

  template <class A, class B>
  __device__ F operator()(i64 index, A a, B b) const {
    Coordinates<2> at = unravel(index, shape);
    if (at[0] >= tile[0] * tiles[0] || at[1] >= tile[1] * tiles[1]) return as_unit<F>(b);
    split_off(at[0], tile[0]), split_off(at[1], tile[1]);
    return (at[0] + at[1]) % 2 ? as_unit<F>(b) : as_unit<F>(a);
  }
};
