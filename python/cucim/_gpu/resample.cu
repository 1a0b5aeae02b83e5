// A sparse matrix applied along one axis: each new sample is a weighted mean of a few old ones.

#include "lattice.cuh"
#include "pointwise.cuh"

constexpr int kLanes = 32;  // threads that read side by side, whatever the width of a wave
constexpr int kLines = 4;   // that a thread works on, so that they share the look-up of a tap

template <class Real>
struct alignas(2 * sizeof(Real)) Tap {
  Real weight;
  Choose<sizeof(Real) == 4, int, i64> source;  // -1 for the constant
};

struct AxisLayout {
  i64 outer, old_length, new_length, inner;
  i64 taps;
  bool to_unit;  // whether integers are scaled as by img_as_float
};

// With `kWide`, a thread's lines lie kLanes apart on the inner axes; otherwise they follow each
// other on the outer ones.
//
// The first tap is the heaviest, and the others add their lead over it. So rounding cannot carry
// a mean with positive weights beyond the values that it is made of.
template <class T, class Real, class Out, bool kWide, bool kHasConstant>
__global__ void resample_axis(const T* __restrict__ image, Out* __restrict__ out,
                              const Tap<Real>* __restrict__ table, const AxisLayout layout,
                              Real cval) {
  const i64 inner = layout.inner, lanes = kWide ? kLanes : inner;
  const i64 chunks = kWide ? (inner + kLanes * kLines - 1) / (kLanes * kLines) : 1;
  const i64 groups = kWide ? layout.outer : (layout.outer + kLines - 1) / kLines;
  for (i64 line : Share{groups * chunks * layout.new_length * lanes}) {
    i64 across = split_off(line, lanes);
    const i64 place = split_off(line, layout.new_length);
    if (kWide) across += split_off(line, chunks) * kLanes * kLines;
    if (!kWide) line *= kLines;
    const int count =
        min(kWide ? (inner - across + kLanes - 1) / kLanes : layout.outer - line, i64(kLines));
    const T* start = image + line * layout.old_length * inner + across;
    const i64 step = kWide ? kLanes : layout.old_length * inner;
    const auto read = [&](i64 source, int i) {
      if (i >= count || (kHasConstant && source < 0)) return cval;
      const T sample = start[source * inner + i * step];
      return layout.to_unit ? as_unit<Real>(sample) : convert<Real>(sample);
    };
    const Tap<Real>* taps = table + place;
    Real base[kLines], lead[kLines];
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      const Real value = read(taps->source, i);
      base[i] = isfinite(value) ? value : 0;
      lead[i] = value - base[i];
    }
#pragma unroll 4
    for (int which = 1; which < int(layout.taps); ++which) {
      const Tap<Real> tap = *(taps += layout.new_length);
#pragma unroll
      for (int i = 0; i < kLines; ++i) lead[i] += tap.weight * (read(tap.source, i) - base[i]);
    }
    Out* target = out + (line * layout.new_length + place) * inner + across;
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      if (i < count)
        target[i * (kWide ? kLanes : layout.new_length * inner)] = convert<Out>(base[i] + lead[i]);
    }
  }
}

// Two neighbouring axes at once, with one or two taps each. It takes the index of a new sample.
template <class T, class Real, int Down, int Across>
struct ResamplePlane {
  const T* image;
  const Tap<Real>*down, *across;
  Coordinates<4> new_shape;
  i64 old_height, old_width;
  bool to_unit;

  __device__ auto operator()(i64 index) const {
    const Coordinates<4> here = unravel(index, new_shape);
    return blend<Down>(down + here[1], new_shape[1], [&](i64 y) {
      const i64 row = (here[0] * old_height + y) * old_width;
      return blend<Across>(across + here[2], new_shape[2], [&](i64 x) {
        const T sample = image[(row + x) * new_shape[3] + here[3]];
        return to_unit ? as_unit<Real>(sample) : convert<Real>(sample);
      });
    });
  }

  template <int Count, class Read>
  static __device__ __forceinline__ Real blend(const Tap<Real>* taps, i64 step, Read read) {
    const Real value = read(taps->source), base = isfinite(value) ? value : 0;
    if (Count == 1) return value;
    return base + (value - base + taps[step].weight * (read(taps[step].source) - base));
  }
};
