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
