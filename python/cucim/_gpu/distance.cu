// The exact Euclidean distance transform, one axis after the other.
//
// Each pass finds, for every pixel, the place on its line that leads to the nearest background.
// That place never moves backwards along the line, so the answers at every 16th pixel bound the
// search for those between, and the work stays small however far the background is.

#include "bit_rows.cuh"
#include "lattice.cuh"

constexpr int kPixelsPerThread = 8;

// Bit i of a word tells whether the i-th of 32 pixels down a column is `background`.
template <class T>
__global__ void pack_columns(const T* __restrict__ image, bool background, u32* words, i64 height,
                             i64 columns, int* found) {
  for (const i64 index : Share{(height + kWordBits - 1) / kWordBits * columns}) {
    i64 word = index;
    const i64 column = split_off(word, columns), top = word * kWordBits;
    const T* pixel = image + top * columns + column;
    const int rows = min(height - top, i64(kWordBits));
    u32 bits = 0;
#pragma unroll 16
    for (int bit = 0; bit < rows; ++bit)
      bits |= u32((pixel[bit * columns] != 0) == background) << bit;
    words[index] = bits;
    if (bits && !*found) *found = 1;
  }
}

// The first pass: the step to the nearest background in the column, or the highest `Step`.
// With no background at all, SciPy measures from just above the first pixel.
template <class Step>
__global__ void column_steps(const u32* __restrict__ words, Step* __restrict__ steps, i64 height,
                             i64 columns, const int* found) {
  using Gap = Choose<sizeof(Step) == 2, int, i64>;
  const Gap far = highest<Step>();
  const i64 word_count = (height + kWordBits - 1) / kWordBits;
  for (const i64 index : Share{word_count * columns}) {
    i64 word = index;
    const i64 column = split_off(word, columns), top = word * kWordBits;
    Gap above = -far, below = far + kWordBits;  // relative to the word's first row
    if (column == 0 && !*found) above = -1 - top;
    for (i64 back = 1; back <= word; ++back) {
      const u32 bits = words[index - back * columns];
      if (!bits) continue;
      above = kWordBits - 1 - __clz(bits) - back * kWordBits;
      break;
    }
    for (i64 ahead = 1; word + ahead < word_count; ++ahead) {
      const u32 bits = words[index + ahead * columns];
      if (!bits) continue;
      below = __ffs(bits) - 1 + ahead * kWordBits;
      break;
    }
    const u32 bits = words[index];
    const int rows = min(height - top, i64(kWordBits));
    Step* out = steps + top * columns + column;
    for (int bit = 0; bit < rows; ++bit, out += columns) {
      if (bits >> bit & 1) above = bit;
      const Gap up = bit - above, down = bits >> bit ? __ffs(bits >> bit) - 1 : below - bit;
      *out = min(up, down) >= far ? far : up <= down ? -up : down;
    }
  }
}

// Squared distances. `Cost` is u32 for unit spacing while they stay below 2^31, else double.
template <class Cost>
struct Metric {
  double spacing, first_spacing;  // of this pass's axis, and of the first axis

  __device__ static Cost unreached() {
    return kIsFloat<Cost> ? Cost(highest<Cost>()) : Cost(1u << 31);
  }

  __device__ static Cost square(int step, double scale) {
    if constexpr (kIsFloat<Cost>) return step * scale * (step * scale);
    return Cost(step) * Cost(step);
  }

  __device__ Cost along(int step) const { return square(step, spacing); }

  // No step longer than this costs as little as `cost`.
  __device__ int reach(Cost cost, int length) const {
    using Real = Choose<kIsFloat<Cost>, double, float>;
    const Real steps = kIsFloat<Cost> ? sqrt(Real(cost)) / Real(spacing) : sqrt(Real(cost));
    return min(steps + 1, Real(length));
  }

  // What the earlier passes left: the first one's step, or a cost.
  template <class Earlier>
  __device__ Cost earlier(Earlier value) const {
    if constexpr (kSame<Earlier, Cost>) return value;
    return value == highest<Earlier>() ? unreached() : square(value, first_spacing);
  }
};

// The answers for `Count` neighbouring places on a line.
template <class Cost, int Count>
struct Nearest {
  Cost cost[Count];
  int place[Count];  // -1 if the line leads to no background
};

template <class Earlier, class Cost>
struct Lines {
  const Earlier* values;
  i64 outer, length, inner;
  Metric<Cost> metric;
  const int* bounds;  // the answers at every 2^bound_shift-th place, or null
  i64 bound_shift;

  __device__ int samples(int shift) const { return ((int(length) - 1) >> shift) + 1; }

  // The places from `first` on lie between the same two bounds.
  template <int Count>
  __device__ __forceinline__ Nearest<Cost, Count> search(i64 line, int first, i64 across) const {
    const Earlier* start = values + line * length * inner + across;
    Nearest<Cost, Count> best;
    Cost dearest = 0;
    int low = 0, high = length - 1;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      best.place[i] = min(first + i, high);
      best.cost[i] = metric.earlier(start[best.place[i] * inner]);
      dearest = max(dearest, best.cost[i]);
    }
    if (dearest == 0) return best;
#pragma unroll
    for (int i = 0; i < Count; ++i) best.cost[i] = metric.unreached(), best.place[i] = -1;
    if (bounds) {
      const int sample = first >> bound_shift;
      const int* bound = bounds + (line * samples(bound_shift) + sample) * inner + across;
      const int before = bound[0], after = sample + 1 < samples(bound_shift) ? bound[inner] : high;
      if (before < 0) return best;
      low = min(before, after);  // rounding may swap two places that all but tie
      high = max(before, after);
    }
    if (dearest < metric.unreached()) {
      const int reach = metric.reach(dearest, length);
      low = max(low, first - reach);
      high = min(high, first + Count - 1 + reach);
    }
    // Of equals the first wins, as in SciPy.
    const Earlier* candidate = start + low * inner;
#pragma unroll 4
    for (int place = low; place <= high; ++place, candidate += inner) {
      const Cost earlier = metric.earlier(*candidate);
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const Cost cost = earlier + metric.along(first + i - place);
        if (cost < best.cost[i]) best.place[i] = place;
        best.cost[i] = min(best.cost[i], cost);
      }
    }
    return best;
  }
};

template <class Earlier, class Cost>
__global__ void find_bounds(const Lines<Earlier, Cost> lines, int* bounds, i64 shift) {
  for (const i64 index : Share{lines.outer * lines.samples(shift) * lines.inner}) {
    i64 line = index;
    const i64 across = split_off(line, lines.inner), sample = split_off(line, lines.samples(shift));
    bounds[index] = lines.template search<1>(line, sample << shift, across).place[0];
  }
}

// What a pass makes of a squared distance.
template <class Cost>
struct KeepSquare {
  Cost* out;
  __device__ Cost operator()(Cost cost) const { return cost; }
};

template <class Real>
struct TakeRoot {
  Real* out;  // may be null
  template <class Cost>
  __device__ Real operator()(Cost cost) const {
    return cost == 0 ? 0 : sqrt(Choose<kIsFloat<Cost>, double, Real>(cost));
  }
};

struct CompareRadius {
  bool* out;
  double radius;
  bool within;
  template <class Cost>
  __device__ bool operator()(Cost cost) const {
    return ((cost == 0 ? 0 : sqrt(double(cost))) <= radius) == within;
  }
};

template <class Earlier, class Cost, class Finish, bool kWithPlaces>
__global__ void find_nearest(const Lines<Earlier, Cost> lines, const Finish finish, int* places) {
  const i64 groups = (lines.length + kPixelsPerThread - 1) / kPixelsPerThread;
  for (i64 line : Share{lines.outer * groups * lines.inner}) {
    const i64 across = lines.inner == 1 ? 0 : split_off(line, lines.inner);
    const int first = split_off(line, groups) * kPixelsPerThread, room = lines.length - first;
    const auto nearest = lines.template search<kPixelsPerThread>(line, first, across);
    const i64 index = (line * lines.length + first) * lines.inner + across;
    Bundle<decltype(finish(Cost())), kPixelsPerThread> results;
#pragma unroll
    for (int i = 0; i < kPixelsPerThread; ++i) {
      results[i] = finish(nearest.cost[i]);
      if (kWithPlaces && i < room) places[index + i * lines.inner] = nearest.place[i];
      if (lines.inner > 1 && i < room) finish.out[index + i * lines.inner] = results[i];
    }
    if (lines.inner == 1 && finish.out) store_bundle(finish.out + index, results, room);
  }
}

// Follows the passes' answers backwards. `places` holds those of axes 1 to N - 1.
template <class Step, int N>
__global__ void trace_features(const Step* steps, const int* places, Lattice<N> lattice,
                               int* features) {
  const i64 count = lattice.count();
  for (const i64 index : Share{count}) {
    const Coordinates<N> here = lattice.point(index);
    i64 at = index, stride = 1;
    for (int axis = N - 1; axis > 0; --axis) {
      const int place = features[axis * count + index] = places[(axis - 1) * count + at];
      at += (place - here[axis]) * stride;
      stride *= lattice.size[axis];
    }
    features[index] = here[0] + steps[at];
  }
}
