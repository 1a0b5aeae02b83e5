// Local maxima, and the choice among those that lie too close together.
//
// Maxima are marked, listed in any order, and sorted by falling value. A serial pass would then
// keep each that no kept one crowds; `judge_peaks` reaches the same verdicts in parallel.

#include "order_keys.cuh"

// The part of an image that is not excluded as border.
template <int N>
struct Interior {
  Coordinates<N> shape, margin;

  // The flat index of a position, or -1 if it is outside.
  __device__ i64 locate(const Coordinates<N>& position) const {
    i64 index = 0;
    for (int axis = 0; axis < N; ++axis) {
      if (position[axis] < margin[axis] || position[axis] >= shape[axis] - margin[axis]) return -1;
      index = index * shape[axis] + position[axis];
    }
    return index;
  }
};

// An image of any strides, which count samples.
template <class T, int N>
struct Strided {
  const T* samples;
  Coordinates<N> shape, strides;

  // The sample at a flat index in C order.
  __device__ T operator[](i64 index) const {
    const Coordinates<N> position = unravel(index, shape);
    i64 offset = 0;
    for (int axis = 0; axis < N; ++axis) offset += position[axis] * strides[axis];
    return samples[offset];
  }
};

struct Tally {
  u64 peaks, listed;
  u64 has_slope;  // some pixel is no maximum
};

// `highest` is the image after a maximum filter.
template <class T, int N>
__global__ void mark_peaks(const Strided<T, N> image, const T* highest, bool* marks, i64 size,
                           const Interior<N> interior, double threshold, Tally* tally) {
  const i64 index = global_thread();
  if (index >= size) return;
  const Computed<T> value = image[index];
  const bool is_maximum = value == Computed<T>(highest[index]);
  if (!is_maximum && !tally->has_slope) tally->has_slope = 1;
  const bool is_peak = is_maximum && double(value) > threshold &&
                       interior.locate(unravel(index, interior.shape)) >= 0;
  marks[index] = is_peak;
  if (is_peak) atomicAdd(&tally->peaks, 1ull);
}

template <int N>
struct Regions {
  const i64* labels;
  Interior<N> interior;

  __device__ bool holds(const Coordinates<N>& position, i64 label) const {
    const i64 index = interior.locate(position);
    return index >= 0 && labels[index] == label;
  }

  // Calls test() for a position and its nearest neighbours, until it is true.
  template <class Test>
  static __device__ bool any_in_cross(const Coordinates<N>& centre, Test test) {
    for (int arm = 0; arm <= 2 * N; ++arm) {
      Coordinates<N> position = centre;
      if (arm < 2 * N) position[arm / 2] += arm % 2 * 2 - 1;
      if (test(position)) return true;
    }
    return false;
  }

  __device__ bool survives_opening(const Coordinates<N>& position, i64 label) const {
    return any_in_cross(position, [&](const Coordinates<N>& centre) {
      return !any_in_cross(centre, [&](const Coordinates<N>& arm) { return !holds(arm, label); });
    });
  }
};

// Marks the pixels that no other of their region exceeds within the footprint's steps.
template <class T, int N>
__global__ void mark_region_maxima(const T* image, bool* marks, i64 size, const Regions<N> regions,
                                   const Coordinates<N>* steps, i64 step_count, bool* has_slope) {
  const i64 index = global_thread();
  if (index >= size) return;
  const i64 label = regions.labels[index];
  const Coordinates<N> position = unravel(index, regions.interior.shape);
  marks[index] = false;
  if (label <= 0 || regions.interior.locate(position) < 0) return;
  const Computed<T> value = image[index];
  bool is_reached = false, is_exceeded = false;
  for (i64 step = 0; step < step_count && !is_exceeded; ++step) {
    Coordinates<N> other;
    for (int axis = 0; axis < N; ++axis) other[axis] = position[axis] + steps[step][axis];
    if (!regions.holds(other, label)) continue;
    const Computed<T> rival = image[regions.interior.locate(other)];
    is_reached |= rival == value;
    is_exceeded = rival > value;
  }
  marks[index] = is_reached && !is_exceeded;
  if (!marks[index]) has_slope[label] = true;
}

// In a region that is all maxima, only the parts too thin to survive an opening count.
template <class T, int N>
__global__ void mark_region_peaks(const T* image, bool* marks, i64 size, const Regions<N> regions,
                                  const bool* has_slope, double threshold, Tally* tally) {
  const i64 index = global_thread();
  if (index >= size || !marks[index]) return;
  const i64 label = regions.labels[index];
  marks[index] = double(Computed<T>(image[index])) > threshold &&
                 (!has_slope || has_slope[label] ||
                  !regions.survives_opening(unravel(index, regions.interior.shape), label));
  if (marks[index]) atomicAdd(&tally->peaks, 1ull);
}

// Peaks are ordered by label, then by falling value, then by index. No two are equal.
struct PeakKey {
  u64 label, depth, index;

  __device__ bool precedes(const PeakKey& other) const {
    if (label != other.label) return label < other.label;
    return depth != other.depth ? depth < other.depth : index < other.index;
  }
};

// Lists the marked pixels in any order.
template <class T>
__global__ void list_peaks(const T* image, const bool* marks, i64 size, const i64* labels,
                           PeakKey* keys, u64* listed) {
  const i64 index = global_thread();
  if (index >= size || !marks[index]) return;
  const Computed<T> value = image[index];
  const u64 depth = ~u64(Order<Computed<T>>::key(value == 0 ? 0 : value));
  keys[atomicAdd(listed, 1ull)] = {labels ? u64(labels[index]) : 0, depth, u64(index)};
}

constexpr int kMergedRuns = 4;

// A pass of a merge sort: each key counts those that precede it in the runs that it is merged with.
template <class Key>
__global__ void merge_peaks(const Key* keys, Key* merged, i64 count, i64 run) {
  const i64 own = global_thread();
  if (own >= count) return;
  const Key key = keys[own];
  const i64 first = own & -(kMergedRuns * run);
  i64 place = first;
  for (i64 start = first; start < min(first + kMergedRuns * run, count); start += run) {
    i64 low = start, high = min(start + run, count);
    if (own >= low && own < high) low = high = own;
    while (low < high) {
      const i64 middle = (low + high) / 2;
      if (keys[middle].precedes(key)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low - start;
  }
  merged[place] = key;
}

// Copies every `step`th index. `ranks`, if given, is an image that gets each peak's place in the
// order, counted from 1.
template <class Rank>
__global__ void rank_peaks(const i64* indices, i64 step, i64 count, i64* peaks, Rank* ranks) {
  const i64 i = global_thread();
  if (i >= count) return;
  peaks[i] = indices[i * step];
  if (ranks) ranks[peaks[i]] = Rank(i + 1);
}

enum Verdict : u8 { kOpen, kInHand, kKept, kDropped };

template <int N>
struct Spacing {
  Coordinates<N> shape;
  const i64* labels;  // if given, only peaks of one label crowd each other
  i64 reach;
  double distance, norm;
  bool is_inclusive;

  __device__ bool crowds(const Coordinates<N>& a, const Coordinates<N>& b) const {
    double longest = 0, sum = 0;
    for (int axis = 0; axis < N; ++axis) longest = max(longest, double(abs(a[axis] - b[axis])));
    if (longest > distance) return false;
    for (int axis = 0; axis < N && !isinf(norm); ++axis) sum += power(abs(a[axis] - b[axis]));
    const double length = isinf(norm) ? longest : sum;
    const double limit = isinf(norm) ? distance : power(distance);
    return is_inclusive ? length <= limit : length < limit;
  }

  __device__ double power(double x) const {
    return norm == 1 ? x : norm == 2 ? x * x : pow(x, norm);
  }
};

constexpr int kPatience = 1024;  // looks at verdicts, before a wave leaves it to a later launch

// A peak is dropped if a kept one before it in the order crowds it. It stays open while an open
// one does, so verdicts are those of a serial pass, whatever the order of the waves.
// The lanes of a wave look for rivals in the window of `ranks` around it or, without that, in the
// list. On a plateau each verdict hangs on the last, so they wait for those that a running wave has
// in hand, which is quicker than another launch.
template <int N>
__device__ Verdict judge_peak(i64 own, const i64* peaks, const i32* ranks,
                              const Spacing<N>& spacing, const volatile u8* verdicts) {
  const Coordinates<N> position = unravel(peaks[own], spacing.shape);
  Coordinates<N> corner, window;
  i64 places = 1;
  for (int axis = 0; axis < N; ++axis) {
    corner[axis] = max(position[axis] - spacing.reach, 0ll);
    window[axis] = min(position[axis] + spacing.reach + 1, spacing.shape[axis]) - corner[axis];
    places *= window[axis];
  }
  const auto ranked_at = [&](i64 place) {
    const Coordinates<N> step = unravel(place, window);
    i64 index = 0;
    for (int axis = 0; axis < N; ++axis) {
      index = index * spacing.shape[axis] + corner[axis] + step[axis];
    }
    return i64(ranks[index]) - 1;
  };
  const auto is_rival = [&](i64 other) {
    if (other < 0 || other >= own) return false;
    if (spacing.labels && spacing.labels[peaks[other]] != spacing.labels[peaks[own]]) return false;
    return spacing.crowds(position, unravel(peaks[other], spacing.shape));
  };
  const i64 candidates = ranks ? places : own;
  int patience = kPatience;
  Verdict verdict = kKept;
#pragma unroll 1
  for (i64 first = 0; first < candidates; first += kWaveSize) {
    const i64 i = first + lane_in_wave();
    const i64 other = i >= candidates ? -1 : ranks ? ranked_at(i) : i;
    u8 rival = is_rival(other) ? kInHand : kDropped;
#pragma unroll 1
    do {
      if (rival == kInHand) rival = verdicts[other];
      if (wave_ballot(rival == kKept)) return kDropped;
    } while (wave_ballot(rival == kInHand) && --patience > 0);
    if (wave_ballot(rival != kDropped)) verdict = kOpen;
  }
  return verdict;
}

template <int N>
__global__ void judge_peaks(const i64* peaks, i64 count, const i32* ranks, const Spacing<N> spacing,
                            volatile u8* verdicts, i32* is_unfinished) {
  const i64 waves = i64(gridDim.x) * blockDim.x / kWaveSize;
  for (i64 own = global_thread() / kWaveSize; own < count; own += waves) {
    if (!wave_ballot(verdicts[own] == kOpen)) continue;
    if (lane_in_wave() == 0) verdicts[own] = kInHand;
    const Verdict verdict = judge_peak(own, peaks, ranks, spacing, verdicts);
    if (lane_in_wave() == 0) verdicts[own] = verdict;
    if (lane_in_wave() == 0 && verdict == kOpen) *is_unfinished = 1;
  }
}

constexpr int kGatherThreads = 1024;

// One block closes the gaps that dropped peaks leave.
template <class Peak>
__global__ void __launch_bounds__(kGatherThreads)
    gather_kept(Peak* peaks, const u8* verdicts, i64 count, i64* kept_count) {
  i64 filled = 0;
  for (i64 first = 0; first < count; first += kGatherThreads) {
    const i64 i = first + threadIdx.x;
    const bool is_kept = i < count && verdicts[i] == kKept;
    const Peak peak = is_kept ? peaks[i] : 0;  // read before the sum's barriers, written after
    const PrefixSum<int> sum = block_prefix_sum<kGatherThreads>(int(is_kept));
    if (is_kept) peaks[filled + sum.before] = peak;
    filled += sum.total;
  }
  if (threadIdx.x == 0) *kept_count = filled;
}

template <int N>
__global__ void locate_peaks(const i64* peaks, i64 count, const Coordinates<N> shape,
                             Coordinates<N>* positions) {
  const i64 i = global_thread();
  if (i < count) positions[i] = unravel(peaks[i], shape);
}
