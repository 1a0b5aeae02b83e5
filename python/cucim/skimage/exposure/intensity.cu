// Operations on intensities. Compiled with unfused arithmetic, so that integers come out as on
// the host.

#include "pointwise.cuh"

// The bin of a value. The last bin includes its upper edge.
template <class F>
struct BinOf {
  const F* edges;
  F first, last, bins_per_unit;
  int bins;

  template <class T>
  __device__ i64 operator()(T sample) const {
    const F value = F(sample);
    if (!(value >= first && value <= last)) return -1;
    int bin = min(convert<int>((value - first) * bins_per_unit), bins - 1);
    while (bin > 0 && value < edges[bin]) --bin;
    while (bin < bins - 1 && value >= edges[bin + 1]) ++bin;
    return bin;
  }
};

// Takes a count, and gives its share of the `total`, which is on the GPU.
struct ShareOf {
  const i64* total;
  __device__ double operator()(i64 count) const { return double(count) / double(*total); }
};

// The line through points whose abscissas rise, and which is level beyond them.
template <class Ordinate>
struct Polyline {
  const double* abscissas;
  const Ordinate* ordinates;
  i64 points;
  bool is_even;  // the abscissas are about equally far apart

  __device__ double operator()(double x) const {
    i64 low = 0, high = points - 1;
    if (!(x > abscissas[low])) return x == x ? double(Computed<Ordinate>(ordinates[low])) : x;
    if (x >= abscissas[high]) return Computed<Ordinate>(ordinates[high]);
    if (is_even) {
      const i64 guess = float(x - abscissas[0]) / float(abscissas[high] - abscissas[0]) * high;
      const i64 near = clamp(guess, low, high - 1);
      if (abscissas[near] <= x && x < abscissas[near + 1]) low = near, high = near + 1;
    }
#pragma unroll 1
    for (int step = 0; step < 64 && high - low > 1; ++step) {
      const i64 middle = (low + high) / 2;
      (abscissas[middle] <= x ? low : high) = middle;
    }
    const double left = Computed<Ordinate>(ordinates[low]);
    if (abscissas[low] == x) return left;
    const double rise = Computed<Ordinate>(ordinates[high]) - left;
    return rise / (abscissas[high] - abscissas[low]) * (x - abscissas[low]) + left;
  }
};

// Passes its input on, and notes if one is negative.
struct WatchSign {
  bool* is_negative;
  template <class T>
  __device__ T operator()(T value) const {
    if (value < 0) *is_negative = true;
    return value;
  }
};

template <class Stored, class F>
struct Rescale {
  const Stored* extremes;  // if not null, these are the range of the input
  F from, to, span;
  F signed_low, signed_span, unsigned_low, unsigned_span;  // by whether `from` is negative

  template <class T>
  __device__ F operator()(T sample) const {
    const F low = extremes ? F(T(extremes[0])) : from, high = extremes ? F(T(extremes[1])) : to;
    const F out_low = low >= 0 ? unsigned_low : signed_low;
    const F out_span = low >= 0 ? unsigned_span : signed_span;
    const F value = least(greatest(F(sample), low), high);
    if (low == high) return least(greatest(value, out_low), out_low + out_span);
    return (value - low) / (extremes ? high - low : span) * out_span + out_low;
  }
};

// The three curves take intensities from 0 to `white`.
template <class F>
struct GammaCurve {
  F white, gamma, gain;
  __device__ F operator()(F value) const { return pow(value / white, gamma) * white * gain; }
};

template <class F>
struct LogCurve {
  F white, gain, inverts;
  __device__ F operator()(F value) const {
    return (inverts != 0 ? exp2(value / white) - 1 : log2(1 + value / white)) * white * gain;
  }
};

template <class F>
struct SigmoidCurve {
  F white, cutoff, gain, inverts;
  __device__ F operator()(F value) const {
    const F rising = 1 / (1 + exp(gain * (cutoff - value / white)));
    return (inverts != 0 ? 1 - rising : rising) * white;
  }
};
