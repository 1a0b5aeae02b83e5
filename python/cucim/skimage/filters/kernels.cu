// What filters with weights of any shape do after their sums, and Butterworth's gain.

#include "complex.cuh"
#include "correlate.cuh"

// Integer results are cut towards zero and wrap round, as SciPy's do.
struct Truncated {
  __device__ i64 operator()(double sum, i64) const { return convert<i64>(sum); }
};

// Takes a frequency's value and index. An axis of channels has a step of 0.
template <class F, int N>
struct Butterworth {
  Coordinates<N> shape, sizes;  // of the spectrum, and of the image
  Pixel<double, N> steps;       // between frequencies, over the cut-off
  F order;
  bool passes_high, is_squared;

  __device__ Complex<F> operator()(Complex<F> value, i64 index) const {
    const Coordinates<N> here = unravel(index, shape);
    F squares = 0;
    for (int axis = 0; axis < N; ++axis) {
      const F ratio = min(here[axis], sizes[axis] - here[axis]) * steps[axis];
      squares += ratio * ratio;
    }
    const F steepness = pow(squares, order), gain = (passes_high ? steepness : 1) / (1 + steepness);
    return scaled(value, is_squared ? gain : sqrt(gain));
  }
};
