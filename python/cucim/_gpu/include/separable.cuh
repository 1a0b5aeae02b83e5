// The separable family. The number of taps is not compiled in, so one kernel serves every sigma:
// taps are taken a chunk at a time, against a window of samples that stays in registers.

#include "pointwise.cuh"

constexpr int kSeparableThreads = 256;
constexpr int kTapChunk = 8;
constexpr int kMostPlaneTaps = 129;  // also the widest span of a row's taps, in samples
#ifdef CUCIM_NVIDIA
constexpr int kResidentTiles = 3;
#else
constexpr int kResidentTiles = 2;  // all that 64 KiB of shared memory hold
#endif

// One axis of a filter. Tap `count / 2` lies on the output sample.
template <class Weights>
struct Taps {
  Weights weights;
  int count;
  Border border;

  // Calls take(first tap, how many). Only in the last call is the number not a constant.
  template <class Take>
  __device__ __forceinline__ void in_chunks(Take take) const {
    int first = 0;
#pragma unroll 1
    for (; first + kTapChunk <= count; first += kTapChunk) take(first, kTapChunk);
    take(first, count - first);
  }
};

// `Rows` consecutive outputs of a line whose samples are read(0), read(1), ...
template <bool SkipsZeros = false, int Rows, class F, class Weights, class Read>
__device__ __forceinline__ void filter_line(const Taps<Weights>& taps, Read read, F (&sums)[Rows]) {
  F window[Rows - 1 + kTapChunk] = {};
#pragma unroll
  for (int i = 0; i < Rows - 1; ++i) window[i] = read(i);
  F coming[kTapChunk] = {};  // read a chunk ahead, to hide the memory's delay
  const auto read_chunk = [&](int first) {
#pragma unroll
    for (int tap = 0; tap < kTapChunk; ++tap) {
      if (first + tap < taps.count) coming[tap] = read(Rows - 1 + first + tap);
    }
  };
  read_chunk(0);
  taps.in_chunks([&](int first, int count) {
#pragma unroll
    for (int tap = 0; tap < kTapChunk; ++tap) window[Rows - 1 + tap] = coming[tap];
    read_chunk(first + kTapChunk);
#pragma unroll
    for (int tap = 0; tap < kTapChunk; ++tap) {
      if (tap >= count) return;
      const F weight = taps.weights[first + tap];
      if (SkipsZeros && weight == 0) continue;
#pragma unroll
      for (int i = 0; i < Rows; ++i) sums[i] += weight * window[i + tap];
    }
#pragma unroll
    for (int i = 0; i < Rows - 1; ++i) window[i] = window[i + kTapChunk];
  });
}

// Filters the middle axis of an array of three. A thread makes `Rows` outputs of one line.
template <class T, class F, int Rows, class Prepare>
__global__ void __launch_bounds__(kSeparableThreads)
    filter_axis(const T* __restrict__ image, F* __restrict__ out, const Coordinates<3> shape,
                const Taps<const F*> taps, F constant) {
  const Prepare prepare = {};
  const i64 size = shape[1], step = shape[2];
  i64 outer = global_thread();
  const i64 inner = split_off(outer, step);
  const i64 first = split_off(outer, (size + Rows - 1) / Rows) * Rows;
  if (outer >= shape[0]) return;
  const i64 line = outer * size * step + inner, start = first - taps.count / 2;
  F sums[Rows] = {};
  if (start >= 0 && start + Rows + taps.count - 1 <= size) {
    const T* samples = image + line + start * step;
    filter_line(taps, [&](int i) { return F(prepare(samples[i * step])); }, sums);
  } else {
    const int rows = int(least(i64(Rows), size - first));
    // Near a border, one sample at a time is slower, but keeps the kernel quick to compile.
#pragma unroll 1
    for (int i = 0; i < rows + taps.count - 1; ++i) {
      const i64 at = border_index(start + i, size, taps.border);
      const F sample = at < 0 ? constant : prepare(image[line + at * step]);
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        if (u32(i - row) < u32(taps.count)) sums[row] += taps.weights[i - row] * sample;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
    if (first + i < size) out[line + (first + i) * step] = sums[i];
  }
}

template <class F>
using PlaneTaps = Taps<Pixel<F, kMostPlaneTaps>>;

// A stack of planes, each cut into tiles. Widths count samples, not pixels.
template <class F>
struct PlaneFilter {
  PlaneTaps<F> down, across;
  int height, width;
  int tile_width;
  int tiles_down, tiles_across;
  F constant;
};

// The filtered value is the result.
struct Filtered {
  template <class F, class T>
  __device__ F operator()(F filtered, T) const {
    return filtered;
  }
};

// A run of neighbouring outputs in each of `Rows` rows of a tile in shared memory.
template <int Channels, int Rows, int Run, class F>
__device__ __forceinline__ void filter_across(const PlaneTaps<F>& taps, const F* tile,
                                              F (&sums)[Rows][Run]) {
  constexpr int kWords = ((kTapChunk - 1) * Channels + 2 * Run - 1) / Run;
  taps.in_chunks([&](int first, int count) {
    Wide<F, Run> window[Rows][kWords];
    int loaded = 0;
#pragma unroll
    for (int tap = 0; tap < kTapChunk; ++tap) {
      if (tap >= count) return;
      const F weight = taps.weights[first + tap];
#pragma unroll
      for (; loaded * Run < tap * Channels + Run; ++loaded) {
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
          window[row][loaded] =
              load_wide<Run>(tile + row * kSeparableThreads + first * Channels + loaded * Run);
        }
      }
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
#pragma unroll
        for (int i = 0; i < Run; ++i) {
          const int at = tap * Channels + i;
          sums[row][i] += weight * window[row][at / Run][at % Run];
        }
      }
    }
  });
}

// Both axes of a plane in one pass. Each thread filters a column of the tile and its margins
// straight from the image into shared memory; then the block filters the rows.
// `prepare` gives a sample's value, and `finish` the result from the filtered value and the sample.
template <class T, class F, int Channels, int Rows, bool ConstantRows, class Prepare, class Finish>
__global__ void __launch_bounds__(kSeparableThreads, kResidentTiles)
    filter_plane(const T* __restrict__ image, F* __restrict__ out, const PlaneFilter<F> filter,
                 const Prepare prepare, const Finish finish) {
  constexpr int kRun = 16 / sizeof(F), kRunsAcross = kSeparableThreads / kRun;
  constexpr u32 kOutside = ~0u;
  constexpr int kOwnRows = Rows / kRun;
  __shared__ Wide<F, kRun> tile_words[Rows * kRunsAcross];
  __shared__ u32 row_starts[Rows + kMostPlaneTaps];  // in bytes
  F* tile = reinterpret_cast<F*>(tile_words);

  const int thread = threadIdx.x;
  const u32 tile_row = block_index() / filter.tiles_across;
  const int left = (block_index() % filter.tiles_across) * filter.tile_width;
  const int top = tile_row % filter.tiles_down * Rows;
  const i64 plane = i64(tile_row / filter.tiles_down) * filter.height * filter.width;

  if (thread < Rows + filter.down.count - 1) {
    const int row =
        border_index(top + thread - filter.down.count / 2, filter.height, filter.down.border);
    row_starts[thread] = row < 0 ? kOutside : u32(row) * filter.width * u32(sizeof(T));
  }
  __syncthreads();

  const int margin = filter.across.count / 2, sample = left + thread;
  if (sample < filter.width + (filter.across.count - 1) * Channels) {
    const int x =
        border_index(sample / Channels - margin, filter.width / Channels, filter.across.border);
    F sums[Rows] = {};
    if (x >= 0) {
      const u8* column =
          reinterpret_cast<const u8*>(image + plane + x * Channels + sample % Channels);
      const auto read = [&](int i) {
        const bool is_outside = ConstantRows && row_starts[i] == kOutside;
        const Computed<T> value =
            *reinterpret_cast<const T*>(column + (is_outside ? 0 : row_starts[i]));
        return is_outside ? filter.constant : F(prepare(value));
      };
      filter_line(filter.down, read, sums);
    }
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      tile[i * kSeparableThreads + thread] = x >= 0 ? sums[i] : filter.constant;
    }
  }
  __syncthreads();

  const int column = thread % kRunsAcross * kRun, first_row = thread / kRunsAcross * kOwnRows;
  const int count = min(filter.tile_width, filter.width - left) - column;
  if (count <= 0) return;
  F sums[kOwnRows][kRun] = {};
  filter_across<Channels>(filter.across, tile + first_row * kSeparableThreads + column, sums);
#pragma unroll
  for (int row = 0; row < kOwnRows; ++row) {
    if (top + first_row + row >= filter.height) return;
    const i64 at = plane + i64(top + first_row + row) * filter.width + left + column;
    Wide<F, kRun> results;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      results[i] = finish(sums[row][i], Computed<T>(image[at + min(i, count - 1)]));
    }
    if (count >= kRun && u64(out + at) % sizeof results == 0) {
      store_wide<kRun>(out + at, results);
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if (i < count) out[at + i] = results[i];
      }
    }
  }
}
