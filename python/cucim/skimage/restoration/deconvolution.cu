// The steps of deconvolution, on spectra and on images.

#include "complex.cuh"
#include "correlate.cuh"
#include "random.cuh"

// Takes the index of a pixel of the image. The response is laid around the first, wrapping round.
template <class T, int N>
struct AroundOrigin {
  const T* response;
  Coordinates<N> sides, shape;

  __device__ Computed<T> operator()(i64 index) const {
    const Coordinates<N> here = unravel(index, shape);
    i64 source = 0;
    for (int axis = 0; axis < N; ++axis) {
      i64 at = here[axis] + sides[axis] / 2;
      if (at >= shape[axis]) at -= shape[axis];
      if (at >= sides[axis]) return 0;
      source = source * sides[axis] + at;
    }
    return response[source];
  }
};

// Takes the observed spectrum and the two transfer functions. Of the roughness the real part
// counts.
template <class F>
struct WienerGain {
  F balance;
  __device__ Complex<F> operator()(Complex<F> observed, Complex<F> blur, Complex<F> rough) const {
    const F precision = power_of(blur) + balance * (rough[0] * rough[0]);
    return scaled(times(conjugate(blur), observed), 1 / precision);
  }
};

// A sample of the image's spectrum, given the precisions of the noise and of the prior.
template <class F>
struct GibbsSample {
  u64 seed;
  F noise, prior;

  __device__ Complex<F> operator()(i64 index, Complex<F> observed, Complex<F> blur,
                                   Complex<F> rough) const {
    const F precision = noise * power_of(blur) + prior * (rough[0] * rough[0]);
    const Complex<F> mean = scaled(times(conjugate(blur), observed), noise / precision);
    const Complex<F> draw = scaled(Random(seed, index).normals<F>(), 1 / sqrt(2 * precision));
    return {{mean[0] + draw[0], mean[1] + draw[1]}};
  }
};

// Adds a sample to the `total` of those that are `kept`. Gives the energies of its residue and its
// roughness, the change of the mean, and the size of the total.
template <class F>
struct GibbsTerms {
  Complex<F>* total;
  i64 kept;
  i64 half_width;  // if not 0, all columns but the first stand for their mirror images too

  __device__ Pixel<double, 4> operator()(i64 index, Complex<F> sample, Complex<F> observed,
                                         Complex<F> blur, Complex<F> rough) const {
    const Complex<F> before = total[index], blurred = times(sample, blur);
    Complex<F> after = before, residue, change;
    for (int part = 0; part < 2; ++part) {
      after[part] += kept > 0 ? sample[part] : 0;
      residue[part] = observed[part] - blurred[part];
      change[part] = kept > 1 ? after[part] / kept - before[part] / (kept - 1) : 0;
    }
    total[index] = after;
    const double weight = half_width && split_off(index, half_width) ? 2 : 1;
    return {{weight * power_of(residue), weight * power_of(sample) * (rough[0] * rough[0]),
             hypot(change[0], change[1]), hypot(after[0], after[1])}};
  }
};

// The two halves of a step of Richardson and Lucy's. Each takes a blurred value and its index.
template <class F>
struct RatioToImage {
  const F* image;
  F least_heeded;

  __device__ F operator()(F blurred, i64 index) const {
    blurred += F(1e-12);
    return blurred < least_heeded ? 0 : image[index] / blurred;
  }
};

template <class F>
struct TimesEstimate {
  const F* estimate;
  __device__ F operator()(F blurred, i64 index) const { return estimate[index] * blurred; }
};
