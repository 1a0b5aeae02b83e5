// Intensity scaling. Compiled with unfused arithmetic.

#include "pointwise.cuh"

struct ScaleRange {
  float from, gain, to, low, high;
  __device__ float operator()(float value) const {
    return clamp((value - from) * gain + to, low, high);
  }
};

struct ScaleArctangent {
  float from, gain;
  __device__ float operator()(float value) const { return atan(value - from) * gain; }
};
