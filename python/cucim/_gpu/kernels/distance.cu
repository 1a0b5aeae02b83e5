// The exact Euclidean distance transform, one axis after the other.
//
// Each pass finds, for every pixel, the place on its line that leads to the nearest background.
// That place never moves backwards along the line, so the answers at every 16th pixel bound the
// search for those between, and the work stays small however far the background is.

constexpr int kWordBits = 32;
constexpr int kPixelsPerThread = 4;

// Bit i of a word tells whether the i-th of 32 pixels down a column is `background`.
__global__ void pack_columns(const u8* __restrict__ image, bool background, u32* words, i64 height,
                             i64 columns, int* found) {
  for (const i64 index : Share{(height + kWordBits - 1) / kWordBits * columns}) {
    i64 word = index;
    const i64 column = split_off(word, columns), top = word * kWordBits;
    const u8* pixel = image + top * columns + column;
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

  // What the earlier passes left: the first one's step, or a cost.
  template <class Earlier>
  __device__ Cost earlier(Earlier value) const {
    if constexpr (kSame<Earlier, Cost>) return value;
    return value == highest<Earlier>() ? unreached() : square(value, first_spacing);
  }
};

template <class Cost>
struct Nearest {
  Cost cost;
  int place;  // -1 if the line leads to no background
};

template <class Earlier, class Cost>
struct Lines {
  const Earlier* values;
  i64 outer, length, inner;
  Metric<Cost> metric;
  const int* bounds;  // the answers at every 2^bound_shift-th place, or null
  i64 bound_shift;

  __device__ i64 samples(int shift) const { return ((length - 1) >> shift) + 1; }

  __device__ Nearest<Cost> search(i64 line, int here, i64 across) const {
    Nearest<Cost> best = {metric.unreached(), -1};
    int low = 0, high = length - 1;
    if (bounds) {
      const int sample = here >> bound_shift;
      const int* bound = bounds + (line * samples(bound_shift) + sample) * inner + across;
      const int before = bound[0], after = sample + 1 < samples(bound_shift) ? bound[inner] : high;
      if (before < 0) return best;
      low = min(before, after);  // rounding may swap two places that all but tie
      high = max(before, after);
    }
    const Earlier* start = values + line * length * inner + across;
    // Outwards, until the step alone costs too much. Of equals the first wins, as in SciPy.
    for (int left = clamp(here, low, high), right = left + 1;; --left, ++right) {
      const Cost to_left = metric.along(here - left), to_right = metric.along(right - here);
      const bool try_left = left >= low && to_left <= best.cost;
      const bool try_right = right <= high && to_right < best.cost;
      if (!try_left && !try_right) return best;
      const Cost by_left =
          try_left ? metric.earlier(start[left * inner]) + to_left : metric.unreached();
      const Cost by_right =
          try_right ? metric.earlier(start[right * inner]) + to_right : metric.unreached();
      if (by_left <= best.cost && by_left < metric.unreached()) best = {by_left, left};
      if (by_right < best.cost) best = {by_right, right};
    }
  }
};

template <class Earlier, class Cost>
__global__ void find_bounds(Lines<Earlier, Cost> lines, int* bounds, i64 shift) {
  for (const i64 index : Share{lines.outer * lines.samples(shift) * lines.inner}) {
    i64 line = index;
    const i64 across = split_off(line, lines.inner), sample = split_off(line, lines.samples(shift));
    bounds[index] = lines.search(line, sample << shift, across).place;
  }
}

// What a pass makes of a squared distance.
template <class Cost>
struct KeepSquare {
  Cost* out;
  __device__ void operator()(i64 index, Cost cost) const { out[index] = cost; }
};

template <class Real>
struct TakeRoot {
  Real* out;
  template <class Cost>
  __device__ void operator()(i64 index, Cost cost) const {
    if (out) out[index] = sqrt(Choose<kIsFloat<Cost>, double, Real>(cost));
  }
};

struct CompareRadius {
  bool* out;
  double radius;
  bool within;
  template <class Cost>
  __device__ void operator()(i64 index, Cost cost) const {
    out[index] = (sqrt(double(cost)) <= radius) == within;
  }
};

template <class Earlier, class Cost, class Finish>
__global__ void find_nearest(Lines<Earlier, Cost> lines, Finish finish, int* places) {
  const i64 count = lines.outer * lines.length * lines.inner;
  const i64 first = i64(blockIdx.x) * blockDim.x * kPixelsPerThread + threadIdx.x;
  u32 background = 0;
#pragma unroll
  for (int i = 0; i < kPixelsPerThread; ++i) {
    background |= u32(lines.values[min(first + i * blockDim.x, count - 1)] == 0) << i;
  }
#pragma unroll 1
  for (int i = 0; i < kPixelsPerThread; ++i) {
    const i64 index = first + i * blockDim.x;
    if (index >= count) return;
    if (background >> i & 1 && !places) {
      finish(index, Cost(0));
      continue;
    }
    i64 line = index;
    const i64 across = lines.inner == 1 ? 0 : split_off(line, lines.inner);
    const int here = split_off(line, lines.length);
    const Nearest<Cost> nearest = lines.search(line, here, across);
    finish(index, nearest.cost);
    if (places) places[index] = nearest.place;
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
