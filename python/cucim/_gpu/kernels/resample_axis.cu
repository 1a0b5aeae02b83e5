// A sparse matrix applied along one axis: each new sample is a weighted sum of a few old ones.

template <class Real>
struct alignas(2 * sizeof(Real)) Tap {
  Real weight;
  Choose<sizeof(Real) == 4, int, i64> source;  // -1 for the constant
};

struct AxisLayout {
  i64 outer, old_length, new_length;
  i64 inner;  // in bundles
  i64 lanes;  // how many bundles neighbouring threads take before they move along the axis
  i64 taps;
  bool to_unit;  // whether integers are scaled as by img_as_float
  bool convex;   // whether a result lies between the values it is made of, rounding aside
};

template <class T, class Real, class Out, int Width>
__global__ void resample_axis(const Bundle<T, Width>* __restrict__ image,
                              Bundle<Out, Width>* __restrict__ out,
                              const Tap<Real>* __restrict__ table, AxisLayout layout, Real cval) {
  const i64 chunks = (layout.inner + layout.lanes - 1) / layout.lanes;
  for (i64 line : Share{layout.outer * chunks * layout.new_length * layout.lanes}) {
    const i64 lane = split_off(line, layout.lanes), place = split_off(line, layout.new_length);
    const i64 across = split_off(line, chunks) * layout.lanes + lane;
    if (across >= layout.inner) continue;
    const Bundle<T, Width>* start = image + line * layout.old_length * layout.inner + across;
    Real sum[Width], low[Width], high[Width];
    for (int i = 0; i < Width; ++i) sum[i] = 0, low[i] = highest<Real>(), high[i] = lowest<Real>();
#pragma unroll 4
    for (int which = 0; which < layout.taps; ++which) {
      const Tap<Real> tap = table[which * layout.new_length + place];
      const Bundle<T, Width> samples = start[(tap.source < 0 ? 0 : tap.source) * layout.inner];
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const Real sample = layout.to_unit ? as_unit<Real>(samples[i]) : convert<Real>(samples[i]);
        const Real value = tap.source < 0 ? cval : sample;
        sum[i] += tap.weight * value;
        low[i] = min(low[i], value);
        high[i] = max(high[i], value);
      }
    }
    Bundle<Out, Width> result;
    for (int i = 0; i < Width; ++i) {
      result[i] = convert<Out>(layout.convex ? clamp(sum[i], low[i], high[i]) : sum[i]);
    }
    out[(line * layout.new_length + place) * layout.inner + across] = result;
  }
}
