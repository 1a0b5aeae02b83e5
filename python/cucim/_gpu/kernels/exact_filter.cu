// Filters along the middle axis of three that round just as SciPy's and NumPy's do.

constexpr int kOutputsPerThread = 4;

// `taps` are those up to the middle one; the others mirror them. Pairs are added outermost first.
// A thread's outputs are a block apart, so that the reads of several are under way at once.
template <class T, class F, class Prepare>
__global__ void __launch_bounds__(256)
    correlate_mirrored(const T* __restrict__ image, F* __restrict__ out, const Coordinates<3> shape,
                       const double* __restrict__ taps, int radius, Border border,
                       double constant) {
  const Prepare prepare = {};
  const i64 size = shape[1], step = shape[2], count = shape[0] * size * step;
  const i64 first = i64(blockIdx.x) * kOutputsPerThread * blockDim.x + threadIdx.x;
  const auto read = [&](const T* sample) { return double(prepare(Computed<T>(*sample))); };
  const auto place_of = [&](i64 index) {
    split_off(index, step);
    return split_off(index, size);
  };

  bool is_inside = true;
#pragma unroll
  for (int i = 0; i < kOutputsPerThread; ++i) {
    const i64 index = first + i * 256, place = place_of(index);
    is_inside &= index < count && place >= radius && place + radius < size;
  }
  if (is_inside) {
    double sums[kOutputsPerThread];
#pragma unroll
    for (int i = 0; i < kOutputsPerThread; ++i)
      sums[i] = read(image + first + i * 256) * taps[radius];
    const T *before = image + first - radius * step, *after = image + first + radius * step;
#pragma unroll 2
    for (int tap = 0; tap < radius; ++tap, before += step, after -= step) {
#pragma unroll
      for (int i = 0; i < kOutputsPerThread; ++i) {
        sums[i] += (read(before + i * 256) + read(after + i * 256)) * taps[tap];
      }
    }
#pragma unroll
    for (int i = 0; i < kOutputsPerThread; ++i) out[first + i * 256] = F(sums[i]);
    return;
  }
#pragma unroll 1
  for (i64 index = first; index < min(count, first + kOutputsPerThread * 256); index += 256) {
    const i64 place = place_of(index);
    const auto sample = [&](int offset) {
      const i64 at = border_index(place + offset, size, border);
      return at < 0 ? constant : read(image + index + (at - place) * step);
    };
    double sum = read(image + index) * taps[radius];
#pragma unroll 1
    for (int tap = 0; tap < radius; ++tap) {
      sum += (sample(tap - radius) + sample(radius - tap)) * taps[tap];
    }
    out[index] = F(sum);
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
