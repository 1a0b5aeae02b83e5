// Ways to hold the values under a footprint, behind one interface:
//   each(visit)       calls visit(value, count) in any order
//   ascending(visit)  the same in rising order, once for each distinct value
//   nth(k)            the value with k others in front of it

#include "lattice.cuh"
#include "order_keys.cuh"

template <class T, int N>
struct Neighbourhood {
  const T* image;
  const bool* mask;  // may be null
  Lattice<N> lattice;
  Coordinates<N> before, after;  // how far the footprint reaches
  Border border;
  bool cropped;  // whether a constant border is left out rather than read as `cval`
  T cval;

  __device__ bool is_interior(const Coordinates<N>& here) const {
    bool interior = true;
    for (int axis = 0; axis < N; ++axis) {
      interior &= here[axis] >= before[axis] && here[axis] + after[axis] < lattice.size[axis];
    }
    return interior;
  }
};

template <int N>
struct Taps {
  Steps<N> steps;
  const i64* flat;
};

template <class T, int N>
struct Site {
  const Neighbourhood<T, N>& around;
  i64 index;
  Coordinates<N> here;

  template <class Visit>
  __device__ __forceinline__ void visit_values(const Taps<N>& taps, Visit visit) const {
    const int count = taps.steps.count;
    if (around.is_interior(here) && !around.mask) {
      const T* centre = around.image + index;
#pragma unroll 4
      for (int tap = 0; tap < count; ++tap) visit(centre[taps.flat[tap]]);
      return;
    }
#pragma unroll 1
    for (int tap = 0; tap < count; ++tap) {
      const i64 at = around.lattice.extended(here, taps.steps[tap], around.border);
      if (at < 0 ? around.cropped : around.mask && !around.mask[at]) continue;
      visit(at < 0 ? around.cval : around.image[at]);
    }
  }
};

// The values under the footprint, read from the image.
template <class T, int N>
struct InImage {
  Site<T, N> site;
  const Taps<N>& taps;

  __device__ int most() const { return taps.steps.count; }

  template <class Visit>
  __device__ __forceinline__ void visit_all(Visit visit) const {
    site.visit_values(taps, visit);
  }
};

// The same, from a tile in shared memory. Its cells are numbered through all its planes.
template <class T>
struct InTile {
  const T* cells;
  const bool* is_left_out;  // null if no cell of the tile is
  const int* offsets;       // of the taps, from the `origin`
  int count, origin;

  __device__ int most() const { return count; }

  template <class Visit>
  __device__ __forceinline__ void visit_all(Visit visit) const {
    const T* own = cells + origin;
    int tap = 0;
#pragma unroll 2
    for (; !is_left_out && tap + 4 <= count; tap += 4) {
      const Wide<int, 4> four = load_wide<4>(offsets + tap);
#pragma unroll
      for (int i = 0; i < 4; ++i) visit(own[four[i]]);
    }
#pragma unroll 2
    for (; tap < count; ++tap) {
      if (!is_left_out || !is_left_out[origin + offsets[tap]]) visit(own[offsets[tap]]);
    }
  }
};

// Stores nothing, and goes through the values again for every question.
template <class T, class Values>
struct Gathered {
  using Key = typename Order<T>::Key;
  Values values;

  template <class Visit>
  __device__ void each(Visit visit) const {
    values.visit_all([&](T value) { visit(value, 1); });
  }

  template <class Visit>
  __device__ void ascending(Visit visit) const {
    Key floor = 0;
    for (i64 round = 0; round < values.most(); ++round) {
      Key lowest = Key(~Key(0));
      int count = 0;
      values.visit_all([&](T value) {
        const Key key = Order<T>::key(value);
        if (key < floor || key > lowest) return;
        count = key == lowest ? count + 1 : 1;
        lowest = key;
      });
      if (count) visit(Order<T>::value(lowest), count);
      floor = lowest + 1;
      if (floor == 0) return;
    }
  }

  // Bisects the keys, and moves each bound on to a key that is really there.
  __device__ T nth(int rank) const {
    Key low = 0, high = Key(~Key(0));
    for (int round = 0; round <= 8 * int(sizeof(Key)) && low < high; ++round) {
      const Key middle = low + (high - low) / 2;
      Key below = low, above = high;
      int count = 0;
      values.visit_all([&](T value) {
        const Key key = Order<T>::key(value);
        count += key <= middle;
        if (key <= middle && key > below) below = key;
        if (key > middle && key < above) above = key;
      });
      if (count > rank) {
        high = below;
      } else {
        low = above;
      }
    }
    return Order<T>::value(low);
  }
};

constexpr int kOrderChunk = 8;

// Sorts the first `count` numbers of cells by their values, with the whole block. It is a bitonic
// network whose comparisons all point one way, so that the count need be no power of two.
template <class T>
__device__ void sort_cells(u16* order, int count, const T* cells) {
  for (int span = 1; span < count; span *= 2) {
    for (int gap = span; gap; gap /= 2) {
      for (int pair = threadIdx.x; pair < count; pair += blockDim.x) {
        const int low = pair + (pair & -gap), high = low ^ (gap == span ? 2 * gap - 1 : gap);
        if (low >= count) break;
        if (high >= count) continue;
        const u16 first = order[low], second = order[high];
        if (Order<T>::key(cells[second]) < Order<T>::key(cells[first])) {
          order[low] = second, order[high] = first;
        }
      }
      __syncthreads();
    }
  }
}

// Picks its own out of all the tile's cells, which are in rising `order`.
template <class T>
struct Sorted {
  InTile<T> tile;
  const u16* order;  // filled up to whole chunks with a cell that is under no footprint
  int length;
  const u8* is_own;  // by cell

  template <class Visit>
  __device__ void each(Visit visit) const {
    tile.visit_all([&](T value) { visit(value, 1); });
  }

  template <class Visit>
  __device__ void ascending(Visit visit) const {
    T latest = {};
    int count = 0;
    for (int first = 0; first < length; first += 4 * kOrderChunk) {
      u32 members = 0;
#pragma unroll
      for (int at = 0; at < 4 * kOrderChunk; at += kOrderChunk) {
        if (first + at < length) members |= chunk_members(first + at) << at;
      }
      for (; members; members &= members - 1, ++count) {
        const T value = tile.cells[order[first + __ffs(members) - 1]];
        if (count && Order<T>::key(value) != Order<T>::key(latest)) visit(latest, count), count = 0;
        latest = value;
      }
    }
    if (count) visit(latest, count);
  }

  __device__ T nth(int rank) const {
    int first = 0;
    for (; first + kOrderChunk < length; first += kOrderChunk) {
      const Wide<u16, kOrderChunk> chunk = load_wide<kOrderChunk>(order + first);
      int members = 0;
#pragma unroll
      for (int i = 0; i < kOrderChunk; ++i) members += is_own[chunk[i]];
      if (members > rank) break;
      rank -= members;
    }
    u32 members = chunk_members(first);
    for (int skipped = 0; skipped < min(rank, kOrderChunk); ++skipped) members &= members - 1;
    return tile.cells[order[first + max(__ffs(members) - 1, 0)]];
  }

  __device__ __forceinline__ u32 chunk_members(int first) const {
    const Wide<u16, kOrderChunk> chunk = load_wide<kOrderChunk>(order + first);
    u32 members = 0;
#pragma unroll
    for (int i = 0; i < kOrderChunk; ++i) members |= u32(is_own[chunk[i]]) << i;
    return members;
  }
};

constexpr int kHistogramThreads = 64;

// One thread's counts of 8-bit values in shared memory, with a total for each group of 16 bins.
struct Histogram {
  static constexpr int kBins = 256, kGroup = 16, kCounters = kBins + kBins / kGroup;
  u16* counters;

  // Each thread keeps to one bank of shared memory.
  __device__ explicit Histogram(u16* shared)
      : counters(shared + threadIdx.x % 32 * 2 + threadIdx.x / 32) {
    for (int i = 0; i < kCounters; ++i) bin(i) = 0;
  }

  __device__ u16& bin(int value) const { return counters[value * kHistogramThreads]; }
  __device__ u16& group(int index) const { return bin(kBins + index); }

  __device__ void add(u8 value, int count) const {
    const u16 in_bin = bin(value), in_group = group(value / kGroup);
    bin(value) = in_bin + count;
    group(value / kGroup) = in_group + count;
  }

  template <class Visit>
  __device__ void ascending(Visit visit) const {
    for (int first = 0; first < kBins; first += kGroup) {
      if (!group(first / kGroup)) continue;
      u32 occupied = 0;
#pragma unroll
      for (int i = 0; i < kGroup; ++i) occupied |= u32(bin(first + i) != 0) << i;
      for (; occupied; occupied &= occupied - 1) {
        const int value = first + __ffs(occupied) - 1;
        visit(u8(value), bin(value));
      }
    }
  }

  template <class Visit>
  __device__ void each(Visit visit) const {
    ascending(visit);
  }

  __device__ int population() const {
    int total = 0;
    for (int index = 0; index < kBins / kGroup; ++index) total += group(index);
    return total;
  }

  // How many of 16 counters lie wholly in front of `rank`, which is reduced by their sum.
  __device__ int skip(int first, int& rank) const {
    int skipped = 0, running = 0, in_front = 0;
#pragma unroll
    for (int i = 0; i < kGroup - 1; ++i) {
      running += bin(first + i);
      if (running <= rank) skipped = i + 1, in_front = running;
    }
    rank -= in_front;
    return skipped;
  }

  __device__ u8 nth(int rank) const {
    const int first = kGroup * skip(kBins, rank);
    return first + skip(first, rank);
  }
};
