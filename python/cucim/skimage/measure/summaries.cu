// Terms of the sums that describe a whole image.

#include "pointwise.cuh"

// What a value of this count adds to the entropy.
struct Surprise {
  double pixels;
  __device__ double operator()(double count) const {
    return count ? count / pixels * log(pixels / count) : 0;
  }
};
