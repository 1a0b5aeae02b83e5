// The windows family: sums in double precision of several terms over the window around each pixel
// of a plane. A block takes a tile of `Run` rows. Each thread sums down its column of the tile and
// its margins, and then along `Run` pixels of one row.

#include "lattice.cuh"
#include "pointwise.cuh"

constexpr int kWindowThreads = 256;
constexpr int kWidestRadius = 64;

template <int Terms>
using Sums = Pixel<double, Terms>;

template <int Terms, class T>
__device__ __forceinline__ void add_to(Sums<Terms>& sums, const Pixel<T, Terms>& terms) {
#pragma unroll
  for (int term = 0; term < Terms; ++term) sums[term] += double(terms[term]);
}

// One axis of a window calls use(i, sums) for the `Run` windows that start at read(i).

// Equal weights. The windows of a run share their middle, so each sample is read once, and nothing
// is subtracted. There are at least `Run` - 1 samples in a window.
struct BoxLine {
  i64 radius;
  double weight;

  template <int Run, int Terms, class Read, class Use>
  __device__ __forceinline__ void slide(Read read, Use use) const {
    const int count = 2 * radius + 1;
    Sums<Terms> heads[Run], tail = {};
    heads[Run - 1] = {};
#pragma unroll 12 / Terms
    for (int i = Run - 1; i < count; ++i) add_to(heads[Run - 1], read(i));
#pragma unroll
    for (int i = Run - 2; i >= 0; --i) add_to(heads[i] = heads[i + 1], read(i));
#pragma unroll
    for (int i = 0; i < Run; ++i) {
      if (i > 0) add_to(tail, read(count - 1 + i)), add_to(heads[i], tail);
      use(i, each(heads[i], [&](double sum) { return sum * weight; }));
    }
  }
};

// Weights that mirror each other. Pairs are added outermost first, as in SciPy.
struct MirroredLine {
  i64 radius;
  const double* taps;  // those up to the middle one

  template <int Run, int Terms, class Read, class Use>
  __device__ __forceinline__ void slide(Read read, Use use) const {
#pragma unroll 1
    for (int i = 0; i < Run; ++i) {
      const int middle = i + radius;
      Sums<Terms> sums = each(read(middle), [&](double term) { return term * taps[radius]; });
#pragma unroll 1
      for (int offset = radius; offset > 0; --offset) {
        const auto before = read(middle - offset), after = read(middle + offset);
        const double tap = taps[radius - offset];
#pragma unroll
        for (int term = 0; term < Terms; ++term) {
          sums[term] += (double(before[term]) + double(after[term])) * tap;
        }
      }
      use(i, sums);
    }
  }
};

// The pixels of a row whose sums a thread gets.
struct WindowRun {
  i64 y, x, index, step;
  int count;
};

// `Between` is the type that the columns' sums are rounded to.
template <class Line, int Run, class Between, int Terms>
struct Windows {
  static constexpr int kRun = Run;
  Line down, across;
  Coordinates<3> shape, steps, tiles;  // of the planes, rows and columns
  i64 tile_width;
  Border border;  // not a constant

  // terms_at(index) gives a sample's terms, and use(run, i, sums) gets the sums of each pixel of
  // the returned run, and of some beyond its `count`. All threads of the block must call this.
  template <class TermsAt, class Use>
  __device__ __forceinline__ WindowRun sum(TermsAt terms_at, Use use) const {
    __shared__ Between columns[Terms][Run][kWindowThreads + 1];
    __shared__ i64 row_starts[Run + 2 * kWidestRadius];
    const Coordinates<3> tile = unravel(block_index(), tiles);
    const i64 plane = tile[0] * steps[0], top = tile[1] * Run, left = tile[2] * tile_width;
    const int thread = threadIdx.x;
    if (thread < Run + 2 * down.radius) {
      row_starts[thread] = border_index(top + thread - down.radius, shape[1], border) * steps[1];
    }
    __syncthreads();
    const i64 x = left + thread - across.radius;
    if (x < shape[2] + across.radius + Run) {
      const i64 column = plane + border_index(x, shape[2], border) * steps[2];
      const auto keep = [&](int row, const Sums<Terms>& sums) {
#pragma unroll
        for (int term = 0; term < Terms; ++term) columns[term][row][thread] = Between(sums[term]);
      };
      down.template slide<Run, Terms>([&](int i) { return terms_at(column + row_starts[i]); },
                                      keep);
    }
    __syncthreads();
    const int row = thread % Run, first = thread - row;
    const i64 room = top + row < shape[1] ? min(tile_width, shape[2] - left) - first : 0;
    const i64 index = plane + (top + row) * steps[1] + (left + first) * steps[2];
    const WindowRun run = {top + row, left + first, index, steps[2], int(clamp<i64>(room, 0, Run))};
    if (run.count == 0) return run;
    const auto kept = [&](int i) {
      Pixel<Between, Terms> terms;
#pragma unroll
      for (int term = 0; term < Terms; ++term) terms[term] = columns[term][row][first + i];
      return terms;
    };
    across.template slide<Run, Terms>(kept,
                                      [&](int i, const Sums<Terms>& sums) { use(run, i, sums); });
    return run;
  }
};

// `prepare` makes the terms of a sample, and `finish` a result of their sums.
template <class Plan, class T, class Out, class Prepare, class Finish>
__global__ void __launch_bounds__(kWindowThreads, 6)
    map_windows(const Plan windows, const T* __restrict__ image, Out* __restrict__ out,
                const Prepare prepare, const Finish finish) {
  Bundle<Out, Plan::kRun> results;
  const WindowRun run =
      windows.sum([&](i64 index) { return prepare(Computed<T>(image[index])); },
                  [&](const WindowRun&, int i, const auto& sums) { results[i] = finish(sums); });
  if (run.step == 1) return store_bundle(out + run.index, results, run.count);
#pragma unroll
  for (int i = 0; i < Plan::kRun; ++i) {
    if (i < run.count) out[run.index + i * run.step] = results[i];
  }
}
