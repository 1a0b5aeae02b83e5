// The steps of phase correlation.

#include "complex.cuh"
#include "pointwise.cuh"

// Replaces the first spectrum by its product with the second's conjugate, and gives their powers.
template <class F>
struct CrossPower {
  Complex<F>* product;
  F least_magnitude;  // to divide by; 0 leaves the product as it is

  __device__ Pixel<double, 2> operator()(i64 index, Complex<F> second) const {
    const Complex<F> first = product[index], cross = times(first, conjugate(second));
    const F magnitude = greatest(F(hypot(cross[0], cross[1])), least_magnitude);
    product[index] = least_magnitude ? scaled(cross, 1 / magnitude) : cross;
    return {{precise_power(first), precise_power(second)}};
  }

  static __device__ double precise_power(Complex<F> a) {
    return power_of(Complex<double>{{a[0], a[1]}});
  }
};

struct Strength {
  template <class F>
  __device__ Best operator()(i64 index, Complex<F> value) const {
    return {CrossPower<F>::precise_power(value), index};
  }
};

// Takes the `Best`, and gives its index and its value.
template <class F>
struct PeakAt {
  const Complex<F>* values;
  __device__ Pixel<double, 3> operator()(Pixel<i64, 2> best) const {
    return {{double(best[1]), values[best[1]][0], values[best[1]][1]}};
  }
};

// Takes an index into a matrix with a row for each frequency, and a column for each fine position.
struct Wave {
  i64 frequencies, points;
  double first_point, points_per_pixel;

  __device__ Complex<double> operator()(i64 row) const {
    const double position = (first_point + split_off(row, points)) / points_per_pixel;
    const double turns = position * (2 * row < frequencies ? row : row - frequencies) / frequencies;
    const double angle = 6.283185307179586 * (turns - rint(turns));
    return {{cos(angle), sin(angle)}};
  }
};
