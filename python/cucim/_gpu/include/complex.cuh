// Complex numbers, as pixels of two channels.

template <class F>
using Complex = Pixel<F, 2>;

template <class F>
__device__ __forceinline__ Complex<F> times(Complex<F> a, Complex<F> b) {
  return {{a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]}};
}

template <class F>
__device__ __forceinline__ Complex<F> scaled(Complex<F> a, F factor) {
  return {{a[0] * factor, a[1] * factor}};
}

template <class F>
__device__ __forceinline__ Complex<F> conjugate(Complex<F> a) {
  return {{a[0], -a[1]}};
}

// The square of the magnitude.
template <class F>
__device__ __forceinline__ F power_of(Complex<F> a) {
  return a[0] * a[0] + a[1] * a[1];
}
