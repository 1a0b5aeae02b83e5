// New numbers for labels.

#include "pointwise.cuh"

// Takes a label's rank.
struct Renumber {
  u64 offset;
  bool has_zero;
  __device__ u64 operator()(i64 rank) const {
    return rank < has_zero ? 0 : offset + rank - has_zero;
  }
};

// Takes the index of a pixel, its area, and whether it is in the mask. Gives the area of a pixel
// that is outside the mask or within the margin, and else -1.
template <int N>
struct AreaAtBorder {
  Coordinates<N> shape;
  i64 margin;

  __device__ i64 operator()(i64 index, i64 area, bool is_inside = true) const {
    const Coordinates<N> here = unravel(index, shape);
    for (int axis = 0; axis < N; ++axis) {
      is_inside &= here[axis] >= margin && here[axis] + margin < shape[axis];
    }
    return is_inside ? -1 : area;
  }
};

template <class T>
struct ClearAreas {
  const i64* contacts;
  T background;
  __device__ Computed<T> operator()(i64 area, Computed<T> label) const {
    return contacts[area] ? Computed<T>(background) : label;
  }
};
