// Distances between two Lab colours, as the CIE and the Colour Measurement Committee define them.

#include "spaces.cuh"

template <class F>
__device__ __forceinline__ F degrees(F angle) {
  return angle * F(kPi / 180);
}

// The differences in lightness and chroma, and the square of that in hue.
template <class F>
struct LabDifference {
  F lightness, chroma, hue_squared;
  F reference_chroma;

  __device__ LabDifference(Color<F> one, Color<F> other) {
    // Similar hues cancel here, so this is in double precision.
    const double a1 = one[1], b1 = one[2], a2 = other[1], b2 = other[2];
    const double c1 = hypot(a1, b1), c2 = hypot(a2, b2);
    lightness = one[0] - other[0];
    chroma = F(c1 - c2);
    hue_squared = F(2 * (c1 * c2 - (a1 * a2 + b1 * b2)));
    reference_chroma = F(c1);
  }

  __device__ F length(F lightness_unit, F chroma_unit, F hue_unit) const {
    return sqrt(greatest(square(lightness / lightness_unit) + square(chroma / chroma_unit) +
                             hue_squared / square(hue_unit),
                         F(0)));
  }
};

template <class F>
struct Cie76 {
  __device__ F operator()(Color<F> one, Color<F> other) const {
    return sqrt(square(one[0] - other[0]) + square(one[1] - other[1]) + square(one[2] - other[2]));
  }
};

template <class F>
struct Cie94 {
  F k_l, k_c, k_h, k_1, k_2;
  __device__ F operator()(Color<F> one, Color<F> other) const {
    const LabDifference<F> difference(one, other);
    const F chroma = difference.reference_chroma;
    return difference.length(k_l, k_c * (1 + k_1 * chroma), k_h * (1 + k_2 * chroma));
  }
};

template <class F>
struct Cmc {
  F k_l, k_c;
  __device__ F operator()(Color<F> one, Color<F> other) const {
    const LabDifference<F> difference(one, other);
    const F chroma = difference.reference_chroma, hue = hue_angle(one[1], one[2]);
    const F t = hue >= degrees(F(164)) && hue <= degrees(F(345))
                    ? F(0.56) + F(0.2) * fabs(cos(hue + degrees(F(168))))
                    : F(0.36) + F(0.4) * fabs(cos(hue + degrees(F(35))));
    const F f = sqrt(square(square(chroma)) / (square(square(chroma)) + 1900));
    const F s_l = one[0] < 16 ? F(0.511) : F(0.040975) * one[0] / (1 + F(0.01765) * one[0]);
    const F s_c = F(0.638) + F(0.0638) * chroma / (1 + F(0.0131) * chroma);
    return difference.length(k_l * s_l, k_c * s_c, s_c * (f * t + 1 - f));
  }
};

template <class F>
struct Ciede2000 {
  F k_l, k_c, k_h;

  // Rises from 0 for greys to 1 for strong colours.
  static __device__ F vividness(F chroma) {
    const F seventh = chroma * square(chroma) * square(square(chroma));
    return sqrt(seventh / (seventh + F(6103515625.0)));
  }

  __device__ F operator()(Color<F> one, Color<F> other) const {
    const F pi = F(kPi);
    const F stretch =
        F(1.5) - vividness((hypot(one[1], one[2]) + hypot(other[1], other[2])) / 2) / 2;
    const F c1 = hypot(one[1] * stretch, one[2]), h1 = hue_angle(one[1] * stretch, one[2]);
    const F c2 = hypot(other[1] * stretch, other[2]), h2 = hue_angle(other[1] * stretch, other[2]);

    F turn = h2 - h1, hue = (h1 + h2) / 2;  // both the short way round
    if (fabs(turn) > pi) {
      turn -= copysign(2 * pi, turn);
      hue += hue < pi ? pi : -pi;
    }
    const F chroma = (c1 + c2) / 2, off_grey = square((one[0] + other[0]) / 2 - 50);
    const F t = 1 - F(0.17) * cos(hue - degrees(F(30))) + F(0.24) * cos(2 * hue) +
                F(0.32) * cos(3 * hue + degrees(F(6))) - F(0.2) * cos(4 * hue - degrees(F(63)));
    const F l = (other[0] - one[0]) / (k_l * (1 + F(0.015) * off_grey / sqrt(20 + off_grey)));
    const F c = (c2 - c1) / (k_c * (1 + F(0.045) * chroma));
    const F h = 2 * sqrt(c1 * c2) * sin(turn / 2) / (k_h * (1 + F(0.015) * chroma * t));
    const F blueness = exp(-square((hue - degrees(F(275))) / degrees(F(25))));
    const F rotation = -2 * vividness(chroma) * sin(degrees(F(60)) * blueness);
    return sqrt(greatest(l * l + c * c + h * h + rotation * c * h, F(0)));
  }
};
