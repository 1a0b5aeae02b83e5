// Steps between colour spaces. A conversion is a chain of them in one kernel.

#include "pointwise.cuh"

template <class F>
using Color = Pixel<F, 3>;

constexpr double kPi = 3.14159265358979323846;

template <class F>
__device__ __forceinline__ F square(F value) {
  return value * value;
}

// In [0, 2 pi).
template <class F>
__device__ __forceinline__ F hue_angle(F a, F b) {
  const F angle = atan2(b, a);
  return angle < 0 ? angle + F(2 * kPi) : angle;
}

template <class F, int Outputs>
struct Affine {
  F matrix[Outputs][3], offset[Outputs];
  __device__ Pixel<F, Outputs> operator()(Color<F> color) const {
    Pixel<F, Outputs> result;
#pragma unroll
    for (int i = 0; i < Outputs; ++i) {
      result[i] =
          offset[i] + matrix[i][0] * color[0] + matrix[i][1] * color[1] + matrix[i][2] * color[2];
    }
    return result;
  }
};

struct NotNegative {
  template <class F, int N>
  __device__ Pixel<F, N> operator()(Pixel<F, N> pixel) const {
    return each(pixel, [](F value) { return greatest(value, F(0)); });
  }
};

__device__ __forceinline__ float srgb_power(float x) { return quick_pow(x, 2.4f); }

// Far quicker than pow: x^2.4 is (x r)^3 for r = x^-0.2, which Newton's method refines with no
// division. Each step doubles the digits of the first guess.
__device__ __forceinline__ double srgb_power(double x) {
  if (x > 1e30) return pow(x, 2.4);
  double r = quick_pow(float(x), -0.2f);
  for (int step = 0; step < 2; ++step) r += 0.2 * r * (1 - x * r * square(r * r));
  return x * r * square(x * r);
}

struct DecodeSrgb {
  template <class F>
  __device__ Color<F> operator()(Color<F> rgb) const {
    return each(rgb, [](F value) {
      const F curved = srgb_power((value + F(0.055)) * F(1 / 1.055));
      return value > F(0.04045) ? curved : value * F(1 / 12.92);
    });
  }
};

struct EncodeSrgb {
  template <class F>
  __device__ Color<F> operator()(Color<F> linear) const {
    return each(linear, [](F value) {
      const F curved = F(1.055) * quick_pow(value, F(1 / 2.4)) - F(0.055);
      return clamp(value > F(0.0031308) ? curved : value * F(12.92), F(0), F(1));
    });
  }
};

// Lab and Luv start from XYZ. For Lab it is relative to the white point.
struct LabFromXyz {
  template <class F>
  __device__ Color<F> operator()(Color<F> xyz) const {
    const Color<F> f = each(xyz, [](F value) {
      return value > F(0.008856) ? cbrt(value) : F(7.787) * value + F(16.0 / 116);
    });
    return {{116 * f[1] - 16, 500 * (f[0] - f[1]), 200 * (f[1] - f[2])}};
  }
};

struct XyzFromLab {
  template <class F>
  __device__ Color<F> operator()(Color<F> lab) const {
    const F y = (lab[0] + 16) * F(1.0 / 116);
    const Color<F> f = {{y + lab[1] * F(0.002), y, greatest(y - lab[2] * F(0.005), F(0))}};
    return each(f, [](F value) {
      return value > F(0.2068966) ? value * value * value : (value - F(16.0 / 116)) * F(1 / 7.787);
    });
  }
};

template <class F>
struct LuvWhite {
  F luminance, u, v, epsilon;
};

template <class F>
struct LuvFromXyz {
  LuvWhite<F> white;
  __device__ Color<F> operator()(Color<F> xyz) const {
    const F y = xyz[1] / white.luminance;
    const F lightness = y > F(0.008856) ? 116 * cbrt(y) - 16 : F(903.3) * y;
    const F weight = 1 / (xyz[0] + 15 * xyz[1] + 3 * xyz[2] + white.epsilon);
    return {{lightness, 13 * lightness * (4 * xyz[0] * weight - white.u),
             13 * lightness * (9 * xyz[1] * weight - white.v)}};
  }
};

template <class F>
struct XyzFromLuv {
  LuvWhite<F> white;
  __device__ Color<F> operator()(Color<F> luv) const {
    const F root = (luv[0] + 16) / 116;
    const F y = white.luminance * (luv[0] > F(7.999625) ? root * root * root : luv[0] / F(903.3));
    const F scale = 13 * luv[0] + white.epsilon;
    const F u = white.u + luv[1] / scale, v = white.v + luv[2] / scale;
    return {{y * 9 * u / (4 * v), y, y * (12 - 3 * u - 20 * v) / (4 * v)}};
  }
};

// These two leave further channels as they are.
struct LchFromLab {
  template <class F, int N>
  __device__ Pixel<F, N> operator()(Pixel<F, N> color) const {
    const F a = color[1], b = color[2];
    color[1] = hypot(a, b);
    color[2] = hue_angle(a, b);
    return color;
  }
};

struct LabFromLch {
  template <class F, int N>
  __device__ Pixel<F, N> operator()(Pixel<F, N> color) const {
    const F chroma = color[1], hue = color[2];
    color[1] = chroma * cos(hue);
    color[2] = chroma * sin(hue);
    return color;
  }
};

struct HsvFromRgb {
  template <class F>
  __device__ Color<F> operator()(Color<F> rgb) const {
    const F r = rgb[0], g = rgb[1], b = rgb[2];
    const F value = greatest(greatest(r, g), b), chroma = value - least(least(r, g), b);
    if (!(chroma > 0)) return {{0, 0, value == value ? value : 0}};
    const F sector = b == value ? 4 : g == value ? 2 : 0;
    const F lean = b == value ? r - g : g == value ? b - r : g - b;
    const F turns = (sector + lean / chroma) * F(1.0 / 6);
    return {{turns - floor(turns), chroma / value, value}};
  }
};

struct RgbFromHsv {
  template <class F>
  __device__ Color<F> operator()(Color<F> hsv) const {
    const F sixths = 6 * (hsv[0] - floor(hsv[0]));
    // A primary is full within one sixth of a turn of its own hue, and gone after two.
    return each(Color<F>{{0, 2, 4}}, [&](F primary) {
      const F away = fabs(sixths - primary);
      return hsv[2] * (1 - hsv[1] * clamp(least(away, 6 - away) - 1, F(0), F(1)));
    });
  }
};

struct LogOfLight {
  template <class F>
  __device__ Color<F> operator()(Color<F> rgb) const {
    return each(rgb, [](F value) { return quick_log(greatest(value, F(1e-6))); });
  }
};

struct LightFromLog {
  template <class F>
  __device__ Color<F> operator()(Color<F> logs) const {
    return each(logs, [](F value) { return least(exp(value), F(1)); });
  }
};

template <class F>
struct OverBackground {
  Color<F> background;
  __device__ Color<F> operator()(Pixel<F, 4> rgba) const {
    Color<F> rgb;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      rgb[c] = clamp((1 - rgba[3]) * background[c] + rgba[3] * rgba[c], F(0), F(1));
    }
    return rgb;
  }
};

struct WithAlpha {
  template <class T>
  __device__ Pixel<T, 4> operator()(T grey, T alpha) const {
    return {{grey, grey, grey, alpha}};
  }
};
