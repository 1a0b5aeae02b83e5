// The kernels of the rank family, one for each way to hold the values under a footprint.

#include "lattice.cuh"
#include "rank_statistics.cuh"
#include "rank_windows.cuh"

template <class T, int N, class Out, class Statistic, class Part>
__global__ void gather(const Neighbourhood<T, N> around, const Taps<N> taps, Settings settings,
                       Out* out) {
  for (const i64 index : Share{around.lattice.count()}) {
    const Site<T, N> site = {around, index, around.lattice.point(index)};
    const Gathered<T, InImage<T, N>> window = {{site, taps}};
    int population = taps.steps.count;
    if (around.cropped && (around.mask || !around.is_interior(site.here))) {
      population = 0;
      window.each([&](T, int) { ++population; });
    }
    out[index] = evaluate<Out, Statistic, Part>(window, around.image[index], population, settings);
  }
}

constexpr int kTileSide = 16;

// The pixels that a tile of the output needs.
template <int N>
struct Tiling {
  Coordinates<N> tiles, strides;  // the latter of the image
  Pixel<int, N> cells;
  int cell_count, taps;
};

// A block takes a square of the last two axes, and a thread one of its pixels. Shared memory has
// the cells, whether each is left out, and if it `Sorts`, their order and the footprint's flags.
template <class T, int N, class Out, class Statistic, class Part, bool Sorts>
__global__ void __launch_bounds__(kTileSide* kTileSide)
    gather_tiles(const Neighbourhood<T, N> around, const Tiling<N> tiling,
                 const int* __restrict__ offsets, Settings settings, Out* out) {
  constexpr int kThreads = kTileSide * kTileSide;
  const int thread = threadIdx.x, count = tiling.cell_count, room = (count + 16) / 16 * 16;
  T* const cells = dynamic_shared<T>();
  bool* const is_left_out = reinterpret_cast<bool*>(cells + room);
  Coordinates<N> here = unravel(block_index(), tiling.tiles);
  here[N - 2] *= kTileSide, here[N - 1] *= kTileSide;

  i64 first_cell = 0;
  bool is_inside = true, has_gaps = false;
  for (int axis = 0; axis < N; ++axis) {
    const i64 first = here[axis] - around.before[axis];
    is_inside &= first >= 0 && first + tiling.cells[axis] <= around.lattice.size[axis];
    first_cell += first * tiling.strides[axis];
  }
  for (int cell = thread; cell < count; cell += kThreads) {
    Pixel<int, N> step = unravel(cell, tiling.cells);
    i64 at = first_cell;
    for (int axis = 0; axis < N; ++axis) {
      at += step[axis] * tiling.strides[axis];
      step[axis] -= around.before[axis];
    }
    if (!is_inside) at = around.lattice.extended(here, step.samples, around.border);
    cells[cell] = at < 0 ? around.cval : around.image[at];
    is_left_out[cell] = at < 0 ? around.cropped : around.mask && !around.mask[at];
    has_gaps |= is_left_out[cell];
  }
  has_gaps = __syncthreads_or(has_gaps);

  const int pitch = tiling.cells[N - 1], step[N] = {};
  const int origin = thread / kTileSide * pitch + thread % kTileSide;
  const InTile<T> tile = {cells, has_gaps ? is_left_out : nullptr, offsets, tiling.taps, origin};
  here[N - 2] += thread / kTileSide, here[N - 1] += thread % kTileSide;
  const auto finish = [&](const auto& window) {
    const i64 index = around.lattice.inside(here, step);
    if (index < 0) return;
    int population = has_gaps ? 0 : tile.count;
    if (has_gaps) tile.visit_all([&](T) { ++population; });
    out[index] = evaluate<Out, Statistic, Part>(window, around.image[index], population, settings);
  };
  if constexpr (!Sorts) {
    finish(Gathered<T, InTile<T>>{tile});
  } else {
    u16* const order = reinterpret_cast<u16*>(is_left_out + room);
    const int last_origin = (kTileSide - 1) * (pitch + 1), nowhere = count;
    u8* const flags = reinterpret_cast<u8*>(order + room) + last_origin;
    for (int cell = thread; cell < room; cell += kThreads) order[cell] = cell;
    for (int i = thread - last_origin; i <= nowhere; i += kThreads) flags[i] = 0;
    __syncthreads();
    for (int tap = thread; tap < tile.count; tap += kThreads) flags[offsets[tap]] = 1;
    sort_cells(order, count, cells);
    for (int i = thread; i < room; i += kThreads) {
      if (i >= count || is_left_out[order[i]]) order[i] = nowhere;
    }
    __syncthreads();
    finish(Sorted<T>{tile, order, count, flags - origin});
  }
}

// Each thread slides its window down `stretch` rows of one column.
template <int N, class Out, class Statistic, class Part>
__global__ void __launch_bounds__(kHistogramThreads)
    slide(const Neighbourhood<u8, N> around, const Taps<N> taps, const Taps<N> entering,
          const Taps<N> leaving, i64 stretch, Settings settings, Out* out) {
  __shared__ u16 counters[Histogram::kCounters * kHistogramThreads];
  const i64 height = around.lattice.size[N - 2], width = around.lattice.size[N - 1];
  i64 plane = global_thread();
  const i64 column = split_off(plane, width);
  const i64 top = split_off(plane, (height + stretch - 1) / stretch) * stretch;
  const i64 first = (plane * height + top) * width + column;
  if (plane * height * width >= around.lattice.count()) return;
  const Histogram window(counters);
  Site<u8, N> site = {around, first, around.lattice.point(first)};
  for (i64 row = top; row < min(top + stretch, height); ++row) {
    site.visit_values(row == top ? taps : entering, [&](u8 value) { window.add(value, 1); });
    out[site.index] = evaluate<Out, Statistic, Part>(window, around.image[site.index],
                                                     window.population(), settings);
    site.visit_values(leaving, [&](u8 value) { window.add(value, -1); });
    site.index += width;
    ++site.here[N - 2];
  }
}
