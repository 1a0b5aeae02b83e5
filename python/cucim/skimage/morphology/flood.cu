// The two ends of a flood fill: which pixels may be filled, and filling the chosen ones.

#include "pointwise.cuh"

template <class T>
struct Within {
  T low, high;
  __device__ bool operator()(Computed<T> value) const {
    return value >= Computed<T>(low) && value <= Computed<T>(high);
  }
};

template <class T>
struct Overwrite {
  T replacement;
  __device__ Computed<T> operator()(Computed<T> value, bool chosen) const {
    return chosen ? Computed<T>(replacement) : value;
  }
};
