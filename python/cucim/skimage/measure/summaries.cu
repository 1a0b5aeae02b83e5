// Terms of the sums that describe a whole image.

#include "order_keys.cuh"
#include "pointwise.cuh"

// What a value of this count adds to the entropy.
struct Surprise {
  double pixels;
  __device__ double operator()(double count) const {
    return count ? count / pixels * log(pixels / count) : 0;
  }
};

// Takes an index into sorted values. The first of a run of equal ones finds the run's end.
template <class T>
struct SurpriseOfRun {
  const T* sorted;
  i64 count;
  double alone;  // the surprise of a value that occurs once

  __device__ double operator()(i64 first) const {
    const u64 key = key_of(sorted[first]);
    if (first > 0 && key_of(sorted[first - 1]) == key) return 0;
    const auto is_in_run = [&](i64 i) { return i < count && key_of(sorted[i]) == key; };
    i64 length = 1, step = 1;
#pragma unroll 1
    for (; step < count && is_in_run(first + length - 1 + step); step *= 2) length += step;
#pragma unroll 1
    for (step /= 2; step; step /= 2) length += is_in_run(first + length - 1 + step) ? step : 0;
    return length == 1 ? alone : Surprise{double(count)}(length);
  }
};

// Takes the slope of an image and of its blurred copy. Gives what outlasts the blur, and the whole.
struct LastingEdges {
  template <class F>
  __device__ Pixel<F, 2> operator()(F sharp, F blurred) const {
    const F faintest = F(0x1p-52), before = greatest(fabs(sharp), faintest);
    return {{least(before, greatest(fabs(blurred), faintest)), before}};
  }
};
