// Clears the labels that have at most `limit` pixels.

#include "pointwise.cuh"

struct KeepLarge {
  const i64* sizes;  // of the labels from 1 on
  i64 limit;
  template <class Label>
  __device__ Label operator()(Label label) const {
    return label && sizes[label - 1] > limit ? label : Label(0);
  }
};
