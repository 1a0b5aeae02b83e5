// Measures all regions of a label image at once. Each region's box is cut into chunks, and a team
// of lanes takes a chunk. Sums are formed in a fixed order, so they repeat bit for bit.

#include "lattice.cuh"
#include "pointwise.cuh"

constexpr int kTeam = 16;
constexpr int kPixelsPerThread = 4;
constexpr int kRegionBits = 28;  // a weight counts regions in these, and chunks above them

// All zero for an absent label. Entry 0 holds in `pixels` the greatest label that had no entry.
template <int N>
struct Box {
  u64 pixels;
  u32 inverted_start[N], stop[N];
};

// Only the ends of runs report: their columns differ by the run's length. A thread takes
// kPixelsPerThread of a row, and `groups` is the image's shape with its columns counted in those.
template <class Label, int N>
__global__ void find_boxes(const Label* __restrict__ labels, Lattice<N> groups, i64 width,
                           Box<N>* boxes, i64 capacity) {
  for (i64 row : Share{groups.count()}) {
    const i64 group = row, left = split_off(row, groups.size[N - 1]) * kPixelsPerThread;
    const Label* own = labels + row * width + left;
    const int room = min(width - left, i64(kPixelsPerThread + 1));
    Label seen[kPixelsPerThread + 2];
#pragma unroll
    for (int i = -1; i <= kPixelsPerThread; ++i) {
      seen[i + 1] = (i < 0 ? left > 0 : i < room) ? own[i] : Label(0);
    }
    u32 run_starts = 0, run_ends = 0;
#pragma unroll
    for (int i = 0; i < kPixelsPerThread; ++i) {
      run_starts |= u32(seen[i + 1] > Label(0) && seen[i] != seen[i + 1]) << i;
      run_ends |= u32(seen[i + 1] > Label(0) && seen[i + 2] != seen[i + 1]) << i;
    }
    if (!(run_starts | run_ends)) continue;
    Coordinates<N> here = groups.point(group);
    for (u32 waiting = run_starts | run_ends; waiting; waiting &= waiting - 1) {
      const int i = __ffs(waiting) - 1;
      const bool starts = run_starts >> i & 1, ends = run_ends >> i & 1;
      const u64 label = own[i];
      const i64 x = here[N - 1] = left + i;
      if (label >= u64(capacity)) {
        if (load_fresh(&boxes->pixels) < label) atomicMax(&boxes->pixels, label);
        continue;
      }
      Box<N>& box = boxes[label];
      const Box<N> known = box;  // may be out of date, which only costs an atomic operation
      atomicAdd(&box.pixels, u64((ends ? x + 1 : 0) - (starts ? x : 0)));
#pragma unroll
      for (int axis = 0; axis < N; ++axis) {
        const u32 start = ~u32(here[axis]), stop = u32(here[axis]) + 1;
        if (starts && start > known.inverted_start[axis])
          atomicMax(box.inverted_start + axis, start);
        if (ends && stop > known.stop[axis]) atomicMax(box.stop + axis, stop);
      }
    }
  }
}

// The regions in the order of their labels. Each field is a row of `count` numbers.
template <int N>
struct Regions {
  enum Field { kLabel, kPixels, kFirstChunk, kChunks, kArrivals, kStart, kStop = kStart + N };
  i64* table;
  i64 count;

  __device__ i64& at(int field, i64 region) const { return table[field * count + region]; }

  __device__ Lattice<N> box(i64 region) const {
    Lattice<N> box;
    for (int axis = 0; axis < N; ++axis) {
      box.size[axis] = at(kStop + axis, region) - at(kStart + axis, region);
    }
    return box;
  }
};

template <int N>
struct PresentLabels {
  const Box<N>* boxes;
  Regions<N> regions;
  u32* owners;  // of the chunks

  __device__ u64 weight(i64 label) const {
    const Box<N> box = boxes[label];
    if (box.pixels == 0) return 0;
    if (label == 0) return 1ull << 63;
    u64 area = 1;
    for (int axis = 0; axis < N; ++axis) area *= box.stop[axis] - ~box.inverted_start[axis];
    return (min(min(area / 512, box.pixels / 64), 1023ull) + 1) << kRegionBits | 1;
  }

  __device__ void take(i64 label, u64 place) const {
    const i64 region = place % (1 << kRegionBits), first = place >> kRegionBits;
    const i64 chunks = weight(label) >> kRegionBits;
    const Box<N> box = boxes[label];
    const i64 fields[] = {label, i64(box.pixels), first, chunks, 0};
    for (int field = 0; field < regions.kStart; ++field) regions.at(field, region) = fields[field];
    for (int axis = 0; axis < N; ++axis) {
      regions.at(regions.kStart + axis, region) = ~box.inverted_start[axis];
      regions.at(regions.kStop + axis, region) = box.stop[axis];
    }
    for (i64 chunk = 0; chunk < chunks; ++chunk) owners[first + chunk] = region;
  }
};

// One channel of one region, as a measure sees it.
template <class Label, int N>
struct Patch {
  const Label* labels;
  Lattice<N> image, box;
  Coordinates<N> start;
  Label label;
  double pixels;
  i64 channel, channels;
  i64 column, columns;  // its place in a row of results, and the length of that

  __device__ i64 index(const Coordinates<N>& local) const {
    i64 index = 0;
    for (int axis = 0; axis < N; ++axis) {
      index = index * image.size[axis] + start[axis] + local[axis];
    }
    return index;
  }

  __device__ bool holds(const Coordinates<N>& local) const {
    for (int axis = 0; axis < N; ++axis) {
      if (u64(local[axis]) >= u64(box.size[axis])) return false;
    }
    return labels[index(local)] == label;
  }

  template <class T>
  __device__ double sample(const T* values, const Coordinates<N>& local) const {
    return Computed<T>(values[index(local) * channels + channel]);
  }

  template <class T>
  __device__ T& entry(T* results, int row) const {
    return results[row * columns + column];
  }
};

// A measure has `kValues` terms(patch, local) for each pixel. They are merged by its `Combine`, and
// finish(patch, values, results) stores what follows from them.
template <class Measure, class Label, int N>
__global__ void __launch_bounds__(kPointwiseThreads)
    measure_regions(const Measure measure, const Label* __restrict__ labels, Lattice<N> image,
                    Regions<N> regions, const u32* __restrict__ owners, i64 all_chunks,
                    i64 channels, double* partials, double* results) {
  constexpr int kValues = Measure::kValues;
  using Combine = typename Measure::Combine;
  const i64 chunk = global_thread() / kTeam;
  const bool is_busy = chunk < all_chunks, leads = is_busy && threadIdx.x % kTeam == 0;
  const i64 region = owners[is_busy ? chunk : 0];
  const i64 first = regions.at(regions.kFirstChunk, region);
  const i64 chunks = regions.at(regions.kChunks, region);
  Patch<Label, N> patch = {labels, image, regions.box(region), {}, {}, 0, 0, channels, 0, 0};
  for (int axis = 0; axis < N; ++axis)
    patch.start[axis] = regions.at(regions.kStart + axis, region);
  patch.label = regions.at(regions.kLabel, region);
  patch.pixels = regions.at(regions.kPixels, region);
  patch.columns = channels * regions.count;
  const auto turn_to = [&](i64 channel) {
    patch.channel = channel;
    patch.column = channel * regions.count + region;
  };

  const i64 area = patch.box.count(), length = (area + chunks - 1) / chunks;
  const i64 begin = (chunk - first) * length, end = is_busy ? min(begin + length, area) : 0;
  for (i64 channel = 0; channel < channels; ++channel) {
    turn_to(channel);
    Accumulator<Combine, double, kValues> share;
    for (i64 i = begin + threadIdx.x % kTeam; i < end; i += kPixelsPerThread * kTeam) {
      u32 members = 0;  // found first, so that the loads overlap
#pragma unroll
      for (int turn = 0; turn < kPixelsPerThread; ++turn) {
        const i64 place = i + turn * kTeam;
        const Label label = labels[patch.index(patch.box.point(min(place, end - 1)))];
        members |= u32(place < end && label == patch.label) << turn;
      }
      for (; members; members &= members - 1) {
        share.add(measure.terms(patch, patch.box.point(i + (__ffs(members) - 1) * kTeam)));
      }
    }
#pragma unroll
    for (int slot = 0; slot < kValues; ++slot) {
      double value = share.values[slot];
      for (int distance = kTeam / 2; distance; distance /= 2) {
        value = Combine::merge(value, wave_swap(value, distance), slot);
      }
      if (leads) partials[(chunk * channels + channel) * kValues + slot] = value;
    }
  }
  if (!leads) return;

  if (chunks > 1) {  // the last to arrive finishes
    u64* arrivals = reinterpret_cast<u64*>(&regions.at(regions.kArrivals, region));
    __threadfence();
    if ((atomicAdd(arrivals, 1ull) + 1) % chunks) return;
    __threadfence();
  }
  for (i64 channel = 0; channel < channels; ++channel) {
    turn_to(channel);
    Accumulator<Combine, double, kValues> whole;
    for (i64 part = first; part < first + chunks; ++part) {
      Pixel<double, kValues> values;
#pragma unroll
      for (int slot = 0; slot < kValues; ++slot) {
        values[slot] = load_fresh(partials + (part * channels + channel) * kValues + slot);
      }
      whole.add(values);
    }
    measure.finish(patch, whole.values, results);
  }
}
