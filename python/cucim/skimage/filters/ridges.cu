// Measures of ridges, from the eigenvalues of the Hessian.

#include "../_shared/eigenvalues.cuh"
#include "pointwise.cuh"

// Takes the level of one sample off the image. That leaves the Hessian as it is, but makes a blank
// image's exactly zero, where measures that are scaled to their maximum would show rounding errors.
template <class Stored, class F>
struct Levelled {
  const Stored* reference;  // may be null
  F sign;
  __device__ F operator()(F value) const {
    const F level = reference ? F(Computed<Stored>(*reference)) : 0;
    return sign * (isfinite(level) ? value - level : value);
  }
};

// Frobenius' norm, in two or three dimensions.
template <class F>
struct Norm {
  template <int Entries>
  __device__ F operator()(Pixel<F, Entries> upper) const {
    constexpr int kN = Entries == 3 ? 2 : 3;
    F squares = 0;
#pragma unroll
    for (int i = 0; i < Entries; ++i) {
      const bool is_diagonal = i == 0 || i == kN || i == Entries - 1;
      squares += (is_diagonal ? 1 : 2) * upper[i] * upper[i];
    }
    return sqrt(squares);
  }
};

// Keeps the greater of an earlier scale's response and this one's.
template <class Measure>
struct Strongest {
  Measure measure;
  template <class F, class Hessian>
  __device__ F operator()(F best, Hessian hessian) const {
    return greatest(best, measure(hessian));
  }
};

template <class F, int N>
struct Frangi {
  const F* greatest_norm;  // if not null, gamma is half of it
  F alpha, beta, gamma;

  static __device__ F falloff(F ratio, F width) {
    return exp(-ratio * ratio / (2 * width * width));
  }

  template <class Hessian>
  __device__ F operator()(Hessian hessian) const {
    const auto by_size =
        sorted(eigenvalues<N>(hessian), [](F a, F b) { return fabs(a) <= fabs(b); });
    const F across = greatest(by_size[1], F(1e-10)), most = greatest(by_size[N - 1], F(1e-10));
    const F scale = !greatest_norm ? gamma : *greatest_norm == 0 ? 1 : *greatest_norm / 2;
    const F not_a_plate = N == 2 ? 1 : 1 - falloff(across / most, alpha);
    const F not_a_blob = falloff(by_size[0] / (N == 2 ? across : sqrt(across * most)), beta);
    return not_a_plate * not_a_blob * (1 - falloff(Norm<F>()(hessian), scale));
  }
};

template <class F, int N>
struct Sato {
  F sigma_squared;
  template <class Hessian>
  __device__ F operator()(Hessian hessian) const {
    const auto values = eigenvalues<N>(hessian);
    const F first = greatest(values[0], F(0));
    return sigma_squared * (N == 2 ? first : sqrt(first * greatest(values[1], F(0))));
  }
};

template <class F, int N>
struct Meijering {
  const F* greatest_response;  // if not null, the response is divided by it
  F alpha;
  template <class Hessian>
  __device__ F operator()(Hessian hessian) const {
    const auto values = eigenvalues<N>(hessian);
    F trace = 0, response = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) trace += values[i];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const F mixed = values[i] + alpha * (trace - values[i]);
      if (!(fabs(mixed) <= fabs(response))) response = mixed;
    }
    const bool divides = greatest_response && *greatest_response > 0;
    return greatest(response, F(0)) / (divides ? *greatest_response : 1);
  }
};
