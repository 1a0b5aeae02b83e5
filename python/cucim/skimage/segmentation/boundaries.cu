// Where labels meet, and labels grown by a few pixels.

#include "lattice.cuh"

constexpr int kThreads = 256, kRowsPerThread = 8;

enum class Side : int { both, inner, outer };

// Visits the labels within `Hops` steps along different axes. At an edge a step goes nowhere.
template <int Axis, int Hops, class T, int N, class Visit>
__device__ __forceinline__ void each_near(const T* label, const Coordinates<N>& back,
                                          const Coordinates<N>& forth, Visit& visit) {
  if constexpr (Axis == N || Hops == 0) {
    visit(Computed<T>(*label));
  } else {
    each_near<Axis + 1, Hops>(label, back, forth, visit);
    each_near<Axis + 1, Hops - 1>(label - back[Axis], back, forth, visit);
    each_near<Axis + 1, Hops - 1>(label + forth[Axis], back, forth, visit);
  }
}

// `strips` is the shape with rows counted in groups of kRowsPerThread.
template <class T, int N, int Connectivity, Side Kept>
__global__ void mark_boundaries(const T* __restrict__ labels, Lattice<N> lattice, Lattice<N> strips,
                                double background, bool* __restrict__ out) {
  using Value = Computed<T>;
  for (const i64 strip : Share{strips.count()}) {
    Coordinates<N> here = strips.point(strip), back, forth;
    here[N - 2] *= kRowsPerThread;
    i64 index = 0, stride = 1;
#pragma unroll
    for (int axis = N - 1; axis >= 0; stride *= lattice.size[axis--]) {
      back[axis] = here[axis] > 0 ? stride : 0;
      forth[axis] = here[axis] + 1 < lattice.size[axis] ? stride : 0;
      index += here[axis] * stride;
    }
    const i64 width = lattice.size[N - 1], rows = lattice.size[N - 2] - here[N - 2];
    const auto is_boundary = [&](const T* centre) {
      const Value own = *centre;
      bool differs = false;
      auto compare = [&](Value other) { differs |= other != own; };
      each_near<0, Connectivity>(centre, back, forth, compare);
      if (Kept == Side::both || !differs) return differs;
      if (double(own) == background) return Kept == Side::outer;
      if (Kept == Side::inner) return true;
      bool touches = false;  // scikit-image counts a background with a higher number as an object
      auto touch = [&](Value other) {
        touches |= other > own || (other < own && double(other) != background);
      };
      each_near<0, N>(centre, back, forth, touch);
      return touches;
    };
    u32 marks = 0;
#pragma unroll N == 2 && Kept != Side::outer ? kRowsPerThread : 1
    for (int row = 0; row < kRowsPerThread; ++row) {
      forth[N - 2] = row + 1 < rows ? width : 0;
      marks |= is_boundary(labels + index + min(i64(row), rows - 1) * width) << row;
      back[N - 2] = row + 1 < rows ? width : 0;
    }
#pragma unroll
    for (int row = 0; row < kRowsPerThread; ++row) {
      if (row < rows) out[index + row * width] = marks >> row & 1;
    }
  }
}

// On a grid twice as fine, whether the pixels around each point differ.
template <class T, int N>
__global__ void mark_between(const T* labels, Lattice<N> lattice, Lattice<N> fine, bool* out) {
  for (const i64 index : Share{fine.count()}) {
    const Coordinates<N> here = fine.point(index);
    const auto corner = [&](int which) {
      i64 at = 0;
      for (int axis = 0; axis < N; ++axis) {
        at = at * lattice.size[axis] + (here[axis] + (which >> axis & 1)) / 2;
      }
      return Computed<T>(labels[at]);
    };
    bool differs = false;
    for (int which = 1; which < 1 << N; ++which) differs |= corner(which) != corner(0);
    out[index] = differs;
  }
}

constexpr int kGrownRows = 32;

// Gives each pixel the nearest label whose squared distance is at most `limit`; of several, the
// leftmost and then the topmost. A thread keeps one column's labelled rows as bits, so Reach <= 15.
template <class T, int Reach>
__global__ void __launch_bounds__(kThreads) grow_labels(const T* __restrict__ labels, i64 height,
                                                        i64 width, u32 limit, T* __restrict__ out) {
  constexpr int kColumns = kThreads - 2 * Reach;
  constexpr u32 kSquare = 1 << 10, kColumn = 1 << 5;  // a key's parts; the last is the row
  __shared__ u32 keys[kGrownRows][kThreads];
  i64 tile = blockIdx.x;
  const int thread = threadIdx.x;
  const i64 x = split_off(tile, (width + kColumns - 1) / kColumns) * kColumns + thread - Reach;
  const i64 top = tile * kGrownRows;
  u64 labelled = 0;
#pragma unroll
  for (int row = 0; row < kGrownRows + 2 * Reach; ++row) {
    const i64 y = top + row - Reach;
    const bool is_inside = u64(x) < u64(width) && u64(y) < u64(height);
    labelled |= u64(is_inside && Computed<T>(labels[y * width + x]) != 0) << row;
  }
#pragma unroll 4
  for (int row = 0; row < kGrownRows; ++row) {
    const u32 window = labelled >> row;
    const int up = __clz(window << (31 - Reach)), down = __clz(__brev(window >> Reach));
    const int gap = min(up, down);
    keys[row][thread] = gap * gap * kSquare + (Reach + (up <= down ? -gap : gap)) % 32u;
  }
  __syncthreads();
  if (thread < Reach || thread >= kThreads - Reach || x >= width) return;
  const int rows = min(i64(kGrownRows), height - top);
#pragma unroll 4
  for (int row = 0; row < rows; ++row) {
    u32 best = ~0u;
#pragma unroll
    for (int step = -Reach; step <= Reach; ++step) {
      best = min(best, keys[row][thread + step] + step * step * kSquare + (step + Reach) * kColumn);
    }
    const i64 index = (top + row) * width + x;
    const int down = int(best % kColumn) - Reach, right = int(best % kSquare / kColumn) - Reach;
    out[index] = best / kSquare <= limit ? labels[index + down * width + right] : T(0);
  }
}

template <class T, int N>
__global__ void take_nearest(const T* labels, Lattice<N> lattice, const double* distances,
                             const int* features, double limit, T* out) {
  const i64 count = lattice.count();
  for (const i64 index : Share{count}) {
    i64 nearest = 0;
    for (int axis = 0; axis < N; ++axis) {
      nearest = nearest * lattice.size[axis] + features[axis * count + index];
    }
    out[index] = distances[index] <= limit && u64(nearest) < u64(count) ? labels[nearest] : T(0);
  }
}
