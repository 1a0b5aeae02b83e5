// The detector's steps between those of the image functions. CuPy could do them, but its kernels
// compile one after another, where these compile beside all the others.

#include "pointwise.cuh"

// As `separate_stains`, for one stain and in single precision.
struct Haematoxylin {
  float weights[3];  // of the logarithms of the light
  template <class T>
  __device__ float operator()(Pixel<T, 3> rgb) const {
    float density = 0;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      density += weights[c] * quick_log(greatest(as_unit<float>(rgb[c]), 1e-6f));
    }
    return greatest(density, 0.0f);
  }
};

struct Above {
  float threshold;
  __device__ bool operator()(float value) const { return value > threshold; }
};

struct Negated {
  __device__ float operator()(float value) const { return -value; }
};

template <class Label>
__global__ void number_peaks(const Coordinates<2>* peaks, i64 count, i64 width, Label* markers) {
  const i64 i = global_thread();
  if (i < count) markers[peaks[i][0] * width + peaks[i][1]] = Label(i + 1);
}
