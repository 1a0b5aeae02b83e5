// Filters along the middle axis of three that round just as SciPy's and NumPy's do.

#include "lattice.cuh"
#include "pointwise.cuh"

constexpr int kOutputsPerThread = 4;

// Filters the first samples of a line. `taps` are those up to the middle one; the others mirror
// them. Pairs are added outermost first. Two windows slide inwards, so that all outputs share each
// sample that is read and converted.
template <class F, class Line>
__device__ __forceinline__ Bundle<F, kOutputsPerThread> filter_run(Line line, const double* taps,
                                                                   int radius) {
  constexpr int kLast = kOutputsPerThread - 1;
  double sums[kOutputsPerThread], before[kOutputsPerThread], after[kOutputsPerThread];
#pragma unroll
  for (int i = 0; i <= kLast; ++i) sums[i] = line(i) * taps[radius];
#pragma unroll
  for (int i = 0; i < kLast; ++i) {
    before[i + 1] = line(i - radius);
    after[i] = line(i + 1 + radius);
  }
#pragma unroll 4
  for (int offset = radius; offset > 0; --offset) {
#pragma unroll
    for (int i = 0; i < kLast; ++i) {
      before[i] = before[i + 1];
      after[kLast - i] = after[kLast - i - 1];
    }
    before[kLast] = line(kLast - offset);
    after[0] = line(offset);
#pragma unroll
    for (int i = 0; i <= kLast; ++i) sums[i] += (before[i] + after[i]) * taps[radius - offset];
  }
  Bundle<F, kOutputsPerThread> results;
#pragma unroll
  for (int i = 0; i <= kLast; ++i) results[i] = F(sums[i]);
  return results;
}

// Inlined at every read, this would double the time to compile.
__device__ __attribute__((noinline)) i64 extended_place(i64 place, i64 size, Border border) {
  return border_index(place, size, border);
}

// A thread's outputs are neighbours along the filtered axis.
template <class T, class F, class Prepare>
__global__ void __launch_bounds__(256)
    correlate_mirrored(const T* __restrict__ image, F* __restrict__ out, const Coordinates<3> shape,
                       const double* __restrict__ taps, int radius, Border border,
                       double constant) {
  const i64 size = shape[1], step = shape[2];
  const i64 runs = (size + kOutputsPerThread - 1) / kOutputsPerThread;
  const Coordinates<3> run = unravel(global_thread(), Coordinates<3>{{shape[0], runs, step}});
  if (run[0] >= shape[0]) return;
  const i64 place = run[1] * kOutputsPerThread, first = (run[0] * size + place) * step + run[2];
  const auto inside = [&](i64 offset) {
    return double(Prepare()(Computed<T>(image[first + offset * step])));
  };
  const auto anywhere = [&](i64 offset) {
    const i64 at = extended_place(place + offset, size, border);
    return at < 0 ? constant : inside(at - place);
  };
  const bool is_inside = place >= radius && place + kOutputsPerThread + radius <= size;
  const auto results =
      is_inside ? filter_run<F>(inside, taps, radius) : filter_run<F>(anywhere, taps, radius);
  if (step == 1) return store_bundle(out + first, results, size - place);
#pragma unroll
  for (int i = 0; i < kOutputsPerThread; ++i) {
    if (place + i < size) out[first + i * step] = results[i];
  }
}

// Central differences, one-sided at the ends.
template <class F>
__global__ void differentiate(const F* image, F* out, const Coordinates<3> shape) {
  const i64 index = global_thread(), step = shape[2];
  if (index >= shape[0] * shape[1] * step) return;
  const i64 place = unravel(index, shape)[1];
  const bool has_before = place > 0, has_after = place + 1 < shape[1];
  const F rise = image[index + has_after * step] - image[index - has_before * step];
  out[index] = has_before && has_after ? rise / 2 : rise;
}
