// A sparse matrix applied along one axis: each new sample is a weighted mean of a few old ones.

#include "lattice.cuh"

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

constexpr int kRowsPerThread = 8;

// Of one or two values, in the manner above.
template <int Count, class Real, class Read>
__device__ __forceinline__ Real blend(const Tap<Real> (&taps)[Count], Read read) {
  const Real value = read(taps[0].source), base = isfinite(value) ? value : 0;
  if (Count == 1) return value;
  return base + (value - base + taps[Count - 1].weight * (read(taps[Count - 1].source) - base));
}

// The middle two axes of four at once, with one or two taps each. A thread goes down a column.
template <class T, class Real, class Out, int Down, int Across>
__global__ void resample_plane(const T* __restrict__ image, Out* __restrict__ out,
                               const Tap<Real>* __restrict__ down,
                               const Tap<Real>* __restrict__ across, const Coordinates<4> new_shape,
                               const Coordinates<2> old_plane, bool to_unit) {
  const i64 height = new_shape[1], width = new_shape[2], inner = new_shape[3];
  i64 outer = global_thread();
  const i64 within = split_off(outer, inner), x = split_off(outer, width);
  const i64 top = split_off(outer, (height + kRowsPerThread - 1) / kRowsPerThread) * kRowsPerThread;
  if (outer >= new_shape[0]) return;
  const i64 pitch = old_plane[1] * inner;
  const T* plane = image + outer * old_plane[0] * pitch + within;
  Tap<Real> columns[Across], rows[Down];
  for (int tap = 0; tap < Across; ++tap) columns[tap] = across[tap * width + x];
  Real results[kRowsPerThread];
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    for (int tap = 0; tap < Down; ++tap) rows[tap] = down[tap * height + min(top + i, height - 1)];
    results[i] = blend(rows, [&](i64 row) {
      return blend(columns, [&](i64 column) {
        const T sample = plane[row * pitch + column * inner];
        return to_unit ? as_unit<Real>(sample) : convert<Real>(sample);
      });
    });
  }
  out += ((outer * height + top) * width + x) * inner + within;
#pragma unroll
  for (int i = 0; i < kRowsPerThread; ++i) {
    if (top + i < height) out[i * width * inner] = convert<Out>(results[i]);
  }
}
