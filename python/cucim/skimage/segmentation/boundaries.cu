// Where labels meet, and labels grown by a few pixels.

#include "lattice.cuh"

constexpr int kThreads = 256, kRowsPerThread = 4;

enum class Side : int { both, inner, outer };

// Calls visit(i, label) for the labels within `Hops` steps along different axes of pixel i of a
// run. At an edge a step goes nowhere.
template <int Axis, int Hops, int Run, class T, int N, class Visit>
__device__ __forceinline__ void each_near(const T* first, const Coordinates<N>& back,
                                          const Coordinates<N>& forth, Visit visit) {
  if constexpr (Axis == N - 1 || Hops == 0) {
    const Wide<T, Run> run = load_wide<Run>(first);
#pragma unroll
    for (int i = 0; i < Run; ++i) {
      visit(i, Computed<T>(run[i]));
      if (Hops == 0) continue;
      visit(i, Computed<T>(i > 0 ? run[i - 1] : first[-back[N - 1]]));
      visit(i, Computed<T>(i + 1 < Run ? run[i + 1] : first[i + forth[N - 1]]));
    }
  } else {
    each_near<Axis + 1, Hops, Run>(first, back, forth, visit);
    each_near<Axis + 1, Hops - 1, Run>(first - back[Axis], back, forth, visit);
    each_near<Axis + 1, Hops - 1, Run>(first + forth[Axis], back, forth, visit);
  }
}

template <int Connectivity, Side Kept, int Run, class T, int N>
__device__ __forceinline__ Wide<bool, Run> boundary_run(const T* first, const Coordinates<N>& back,
                                                        const Coordinates<N>& forth,
                                                        double background) {
  using Value = Computed<T>;
  const Wide<T, Run> own = load_wide<Run>(first);
  Wide<bool, Run> marks = {}, touches = {};
  each_near<0, Connectivity, Run>(first, back, forth,
                                  [&](int i, Value other) { marks[i] |= other != Value(own[i]); });
  if constexpr (Kept == Side::outer) {
    // scikit-image counts a background with a higher number as an object.
    each_near<0, N, Run>(first, back, forth, [&](int i, Value other) {
      touches[i] |= other > Value(own[i]) || (other < Value(own[i]) && double(other) != background);
    });
  }
#pragma unroll
  for (int i = 0; i < Run; ++i) {
    const bool is_background = double(Value(own[i])) == background;
    if (Kept != Side::both)
      marks[i] &= Kept == Side::inner ? !is_background : is_background || touches[i];
  }
  return marks;
}

// `strips` is the shape with rows counted in groups of kRowsPerThread, and columns in aligned runs.
template <class T, int N, int Connectivity, Side Kept, int Run>
__global__ void mark_boundaries(const T* __restrict__ labels, Lattice<N> lattice, Lattice<N> strips,
                                double background, bool* __restrict__ out) {
  for (const i64 strip : Share{strips.count()}) {
    Coordinates<N> here = strips.point(strip), back, forth;
    here[N - 2] *= kRowsPerThread;
    here[N - 1] *= Run;
    i64 index = 0, stride = 1;
#pragma unroll
    for (int axis = N - 1; axis >= 0; stride *= lattice.size[axis--]) {
      back[axis] = here[axis] > 0 ? stride : 0;
      forth[axis] = here[axis] + (axis == N - 1 ? Run : 1) < lattice.size[axis] ? stride : 0;
      index += here[axis] * stride;
    }
    const i64 width = lattice.size[N - 1], rows = lattice.size[N - 2] - here[N - 2];
#pragma unroll N == 2 && Kept != Side::outer ? kRowsPerThread : 1
    for (int row = 0; row < kRowsPerThread; ++row) {
      const i64 first = index + min(i64(row), rows - 1) * width;
      forth[N - 2] = row + 1 < rows ? width : 0;
      const auto marks =
          boundary_run<Connectivity, Kept, Run>(labels + first, back, forth, background);
      if (row < rows) store_wide<Run>(out + first, marks);
      back[N - 2] = forth[N - 2];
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

constexpr int kGrownRows = 24;

// Gives each pixel the nearest label whose squared distance is at most `limit`; of several, the
// leftmost and then the topmost. A thread keeps one column's labelled rows as bits, so Reach <= 15.
template <class T, int Reach>
__global__ void __launch_bounds__(kThreads) grow_labels(const T* __restrict__ labels, i64 height,
                                                        i64 width, u32 limit, T* __restrict__ out) {
  constexpr int kColumns = kThreads - 2 * Reach;
  constexpr u32 kSquare = 1 << 10, kColumn = 1 << 5;  // a key's parts; the last is the row
  __shared__ u32 keys[kGrownRows][kThreads];
  i64 tile = block_index();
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
