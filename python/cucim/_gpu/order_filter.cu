// Minimum, maximum and median over a footprint, on tiles of order keys in shared memory.
// Keys of 8 and 16 bits travel in pairs, one from each half of the tile, so that every load and
// every comparison serves two pixels.

#include "lattice.cuh"
#include "order_keys.cuh"

constexpr int kTileWidth = 64;
constexpr int kThreads = 256;
constexpr int kThreadRows = kThreads / 32;

struct KeyPair {
  u32 halves;
};

__device__ __forceinline__ KeyPair larger(KeyPair a, KeyPair b) {
#ifdef CUCIM_NVIDIA
  return {__vmaxu2(a.halves, b.halves)};
#else
  return {max(a.halves & 0xffffu, b.halves & 0xffffu) | max(a.halves >> 16, b.halves >> 16) << 16};
#endif
}

__device__ __forceinline__ KeyPair smaller(KeyPair a, KeyPair b) {
#ifdef CUCIM_NVIDIA
  return {__vminu2(a.halves, b.halves)};
#else
  return {min(a.halves & 0xffffu, b.halves & 0xffffu) | min(a.halves >> 16, b.halves >> 16) << 16};
#endif
}

template <class Key>
__device__ __forceinline__ Key larger(Key a, Key b) {
  return max(a, b);
}

template <class Key>
__device__ __forceinline__ Key smaller(Key a, Key b) {
  return min(a, b);
}

template <class Key, bool kPaired = sizeof(Key) <= 2>
struct CellOf {
  using Type = Key;
};

template <class Key>
struct CellOf<Key, true> {
  using Type = KeyPair;
};

// The pixels that a part of the footprint needs for one tile, relative to the tile's corner.
template <int N>
struct Patch {
  int plane_step[N];
  int top, left;    // `left` is a multiple of 4
  int rows, pitch;  // in cells; `pitch` is a multiple of 4
};

template <class T, int N>
struct Tile {
  using Key = typename Order<T>::Key;
  using Cell = typename CellOf<Key>::Type;
  static constexpr int kHalves = sizeof(Key) <= 2 ? 2 : 1;
  static constexpr int kRows = sizeof(Key) == 8 ? 16 : 32;  // of cells
  static constexpr int kLowerHalf = (kHalves - 1) * kRows;
  static constexpr int kCellsPerThread = kRows * kTileWidth / kThreads;

  Planes<N> planes;
  Key flip;  // all ones turns the order round
  i64 plane, top, left;

  __device__ Tile(Planes<N> planes, bool reverse) : planes(planes), flip(reverse ? ~Key(0) : 0) {
    const Coordinates<3> corner = planes.tile(kRows * kHalves, kTileWidth);
    plane = corner[0], top = corner[1], left = corner[2];
  }

  // Where this thread's i-th cell lies in the tile.
  __device__ static int row(int i) { return threadIdx.x / 32 + i / 2 * kThreadRows; }
  __device__ static int column(int i) { return threadIdx.x % 32 + i % 2 * 32; }

  __device__ __forceinline__ Cell cell_of(T upper, T lower) const {
    if constexpr (kHalves == 2) {
      return {(Order<T>::key(upper) | u32(Order<T>::key(lower)) << 16) ^ flip * 0x10001u};
    } else {
      return Order<T>::key(upper) ^ flip;
    }
  }

  // Each thread has several loads under way at once. Spare threads repeat the last quad.
  template <class Quad>
  __device__ __forceinline__ void load_inside(Cell* cells, const T* corner,
                                              const Patch<N>& patch) const {
    constexpr int kBatch = alignof(Quad) > sizeof(T) ? 4 : 2;
    const int across = patch.pitch / 4, last = patch.rows * across - 1;
    const u32 reciprocal = (1 << 24) / across + 1;  // exact for so few quads
#pragma unroll 1
    for (int first = threadIdx.x; first <= last; first += kBatch * kThreads) {
      Quad upper[kBatch], lower[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int index = min(first + i * kThreads, last), y = index * reciprocal >> 24;
        const T* from = corner + y * planes.width + 4 * (index - y * across);
        upper[i] = *reinterpret_cast<const Quad*>(from);
        lower[i] = *reinterpret_cast<const Quad*>(from + kLowerHalf * planes.width);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        Bundle<Cell, 4> quad;
        for (int x = 0; x < 4; ++x) quad[x] = cell_of(upper[i][x], lower[i][x]);
        reinterpret_cast<Bundle<Cell, 4>*>(cells)[min(first + i * kThreads, last)] = quad;
      }
    }
  }

  __device__ void load(Cell* cells, const T* image, const Patch<N>& patch, Border border,
                       T cval) const {
    const i64 height = planes.height, width = planes.width, y0 = top + patch.top,
              x0 = left + patch.left;
    const i64 from = planes.stack.extended(planes.stack.point(plane), patch.plane_step, border);
    const T* source = image + max(from, i64(0)) * height * width;
    if (from >= 0 && y0 >= 0 && x0 >= 0 && y0 + patch.rows + kLowerHalf <= height &&
        x0 + patch.pitch <= width) {
      const T* corner = source + y0 * width + x0;
      if (width % 4 == 0 && holds_bundle<T, 4>(corner)) {
        load_inside<Bundle<T, 4>>(cells, corner, patch);
      } else {
        load_inside<Pixel<T, 4>>(cells, corner, patch);
      }
      return;
    }
    // Near an edge, a thread keeps to one column.
    const int columns = min(patch.pitch, kThreads), rows = kThreads / columns;
    if (int(threadIdx.x) >= rows * columns) return;
#pragma unroll 1
    for (int column = threadIdx.x % columns; column < patch.pitch; column += columns) {
      const i64 x = from < 0 ? -1 : border_index(x0 + column, width, border);
      const auto sample = [&](int row) {
        const i64 y = border_index(y0 + row, height, border);
        return (x | y) < 0 ? cval : source[y * width + x];
      };
#pragma unroll 1
      for (int row = threadIdx.x / columns; row < patch.rows; row += rows) {
        cells[row * patch.pitch + column] =
            cell_of(sample(row), kLowerHalf ? sample(row + kLowerHalf) : cval);
      }
    }
  }

  __device__ __forceinline__ void store(T* out, int i, Cell cell) const {
    const i64 y = top + row(i), x = left + column(i);
    if (y >= planes.height || x >= planes.width) return;
    T* to = out + (plane * planes.height + y) * planes.width + x;
    if constexpr (kHalves == 2) {
      *to = Order<T>::value(Key(cell.halves) ^ flip);
      if (y + kRows >= planes.height) return;
      to[kRows * planes.width] = Order<T>::value(Key(cell.halves >> 16) ^ flip);
    } else {
      *to = Order<T>::value(cell ^ flip);
    }
  }
};

// Level k of a patch holds the maximum of the 2^k cells that start at each place, so a run of the
// footprint costs at most two look-ups however long it is.
constexpr int kLevels = 5;

template <int N>
struct LeveledPatch {
  Patch<N> patch;
  int first_lookup[kLevels + 1];
};

// Writes the next level. Cells near the end of a row take in the next row, and are never looked up.
template <int kSpan, class Cell>
__device__ __forceinline__ void double_span(const Cell* from, Cell* to, int cells) {
  const auto* quads = reinterpret_cast<const Bundle<Cell, 4>*>(from);
  const int last = cells / 4 - 1;
#pragma unroll 1
  for (int index = threadIdx.x; index <= last; index += kThreads) {
    Bundle<Cell, 4> here = quads[index];
    const Bundle<Cell, 4> next = quads[min(index + (kSpan + 3) / 4, last)];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Cell other = i + kSpan < 4 ? here[(i + kSpan) % 4] : next[(i + kSpan) % 4];
      here[i] = larger(here[i], other);
    }
    reinterpret_cast<Bundle<Cell, 4>*>(to)[index] = here;
  }
}

template <class T, int N>
__global__ void __launch_bounds__(kThreads)
    extremum(const T* __restrict__ image, T* __restrict__ out, Planes<N> planes,
             const LeveledPatch<N>* __restrict__ parts, int part_count,
             const int* __restrict__ lookups, Border border, T cval, bool minimum) {
  using Tiles = Tile<T, N>;
  using Cell = typename Tiles::Cell;
  const Tiles tile(planes, minimum);
  Cell best[Tiles::kCellsPerThread] = {};
#pragma unroll 1
  for (int part = 0; part < part_count; ++part) {
    const Patch<N> patch = parts[part].patch;
    const int* first = parts[part].first_lookup;
    const int cells = patch.rows * patch.pitch;
    Cell* const buffers = dynamic_shared<Cell>();
    if (part > 0) __syncthreads();
    tile.load(buffers, image, patch, border, cval);
#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
      const Cell* current = buffers + level % 2 * cells;
      Cell* next = buffers + (level + 1) % 2 * cells;
      __syncthreads();
      const Cell* mine = current + Tiles::row(0) * patch.pitch + Tiles::column(0);
#pragma unroll 2
      for (int lookup = first[level]; lookup < first[level + 1]; ++lookup) {
        const Cell* found = mine + lookups[lookup];
#pragma unroll
        for (int i = 0; i < Tiles::kCellsPerThread; ++i) {
          best[i] = larger(best[i], found[i / 2 * kThreadRows * patch.pitch + i % 2 * 32]);
        }
      }
      if (first[level + 1] == first[kLevels]) break;
      if (level == 0) double_span<1>(current, next, cells);
      if (level == 1) double_span<2>(current, next, cells);
      if (level == 2) double_span<4>(current, next, cells);
      if (level == 3) double_span<8>(current, next, cells);
    }
  }
#pragma unroll
  for (int i = 0; i < Tiles::kCellsPerThread; ++i) tile.store(out, i, best[i]);
}

// Batcher's odd-even merge sort over the first `Count` of a power of two of places. The compiler
// drops every comparison that the wanted element does not depend on.
template <class Cell, int Count>
struct Network {
  Cell cell[Count];

  template <int Low, int High>
  __device__ __forceinline__ void order() {
    if constexpr (High < Count) {
      const Cell low = smaller(cell[Low], cell[High]);
      cell[High] = larger(cell[Low], cell[High]);
      cell[Low] = low;
    }
  }

  template <int From, int End, int Stride>
  __device__ __forceinline__ void order_neighbours() {
    if constexpr (From + Stride < End && From + Stride < Count) {
      order<From, From + Stride>();
      order_neighbours<From + 2 * Stride, End, Stride>();
    }
  }

  template <int From, int Size, int Stride>
  __device__ __forceinline__ void merge() {
    if constexpr (2 * Stride < Size) {
      merge<From, Size, 2 * Stride>();
      merge<From + Stride, Size, 2 * Stride>();
      order_neighbours<From + Stride, From + Size, Stride>();
    } else {
      order<From, From + Stride>();
    }
  }

  template <int From, int Size>
  __device__ __forceinline__ void sort() {
    if constexpr (Size > 1 && From < Count) {
      sort<From, Size / 2>();
      sort<From + Size / 2, Size / 2>();
      if constexpr (From + Size / 2 < Count) merge<From, Size, 1>();
    }
  }
};

template <int Count>
struct Offsets {
  int in_cells[Count];
};

// The patches are of one size, and lie one behind the other in shared memory.
template <class T, int N, int Count>
__global__ void __launch_bounds__(kThreads)
    median(const T* __restrict__ image, T* __restrict__ out, Planes<N> planes,
           const Patch<N>* __restrict__ patches, int patch_count, Offsets<Count> taps,
           Border border, T cval) {
  using Tiles = Tile<T, N>;
  using Cell = typename Tiles::Cell;
  const Tiles tile(planes, false);
  Cell* const cells = dynamic_shared<Cell>();
  const int pitch = patches[0].pitch;
#pragma unroll 1
  for (int part = 0; part < patch_count; ++part) {
    const Patch<N> patch = patches[part];
    tile.load(cells + part * patch.rows * pitch, image, patch, border, cval);
  }
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < Tiles::kCellsPerThread; ++i) {
    const Cell* mine = cells + Tiles::row(i) * pitch + Tiles::column(i);
    Network<Cell, Count> network;
#pragma unroll
    for (int tap = 0; tap < Count; ++tap) network.cell[tap] = mine[taps.in_cells[tap]];
    network.template sort<0, 128>();
    tile.store(out, i, network.cell[Count / 2]);
  }
}
