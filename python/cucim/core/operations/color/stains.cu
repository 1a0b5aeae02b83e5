// Macenko's stain normalisation. Every pass works the absorbance out anew from the image, which
// is cheaper than storing it.

#include "pointwise.cuh"
#include "selection.cuh"

template <class F>
struct Absorbance {
  F darkest, brightest;
  template <class T>
  __device__ auto operator()(T value) const {
    return each(value, [&](auto sample) {
      return -quick_log(clamp(F(sample), darkest, brightest) * (1 / brightest));
    });
  }
};

template <class F>
struct Transmitted {
  F brightest;
  bool rounds;
  template <class T>
  __device__ auto operator()(T absorbance) const {
    return each(absorbance, [&](auto sample) {
      const F light = exp(-F(sample)) * brightest;
      return rounds ? rint(light) : light;
    });
  }
};

using Density = Pixel<float, 3>;

__device__ __forceinline__ bool is_stained(Density density, float least_density) {
  return fmax(fmax(density[0], density[1]), density[2]) > least_density;
}

__device__ __forceinline__ float dot(Density a, Density b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// Of stained pixels: 1, the three densities, and their six products.
struct StainMoments {
  float least_density;
  __device__ Pixel<double, 10> operator()(Density density) const {
    if (!is_stained(density, least_density)) return {};
    const double r = density[0], g = density[1], b = density[2];
    return {{1, r, g, b, r * r, r * g, r * b, g * g, g * b, b * b}};
  }
};

// Rises with the angle, from -2 to 2, at a fraction of the cost: the quarter turns along the square
// |x| + |y| = 1.
__device__ __forceinline__ float bearing(float x, float y) {
  const float height = __fdividef(y, fmax(fabs(x) + fabs(y), 1e-30f));
  return x < 0 ? copysign(2.0f, y) - height : height;
}

// A pixel's coordinates along two directions; or, if it is stained, its bearing there in both.
struct Projection {
  Density first, second;
  float least_density;
  bool gives_bearing;
  __device__ Pixel<float, 2> operator()(Density density) const {
    const float x = dot(density, first), y = dot(density, second);
    const float turn = is_stained(density, least_density) ? bearing(x, y) : not_a_number();
    return {{gives_bearing ? turn : x, gives_bearing ? turn : y}};
  }
};

struct Restain {
  Density rows[3];
  __device__ Density operator()(Density density) const {
    return {{dot(rows[0], density), dot(rows[1], density), dot(rows[2], density)}};
  }
};
