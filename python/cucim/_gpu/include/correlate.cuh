// Correlation with any weights. As in scipy.ndimage, a sample under a weight of zero is not looked
// at. `finish` makes a result of the sum, which is of type F, and the pixel's index.

#include "lattice.cuh"
#include "separable.cuh"

constexpr int kCorrelateThreads = 256, kTileWidth = 64, kColumnBytes = 256, kLargestPart = 32;

struct JustTheSum {
  template <class F>
  __device__ F operator()(F sum, i64) const {
    return sum;
  }
};

// A rectangle of the weights, in one of their planes. Its weights are stored column by column.
template <int N>
struct Part {
  int plane_step[N];
  int top, left, rows, columns, first_weight;
  u32 columns_with_zeros;
};

template <class T, class F, class Out, int N, class Finish>
__global__ void __launch_bounds__(kCorrelateThreads)
    correlate_tiles(const T* __restrict__ image, Out* out, const Planes<N> planes,
                    const Part<N>* __restrict__ parts, i64 part_count,
                    const F* __restrict__ weights, Border border, F constant, const Finish finish) {
  constexpr int kTileHeight = kColumnBytes / sizeof(F);
  constexpr int kRows = kTileWidth * kTileHeight / kCorrelateThreads;
  const Coordinates<3> corner = planes.tile(kTileHeight, kTileWidth);
  const i64 plane = corner[0], top = corner[1], left = corner[2];
  const int column = threadIdx.x % kTileWidth, first_row = threadIdx.x / kTileWidth * kRows;
  F* const tile = dynamic_shared<F>();
  F sums[kRows] = {};
#pragma unroll 1
  for (int number = 0; number < part_count; ++number) {
    const Part<N> part = parts[number];
    const int pitch = kTileWidth + part.columns - 1, rows = kTileHeight + part.rows - 1;
    const i64 from = planes.stack.extended(planes.stack.point(plane), part.plane_step, border);
    __syncthreads();
    for (int x = threadIdx.x % 32; x < pitch; x += 32) {
      const i64 across = from < 0 ? -1 : border_index(left + part.left + x, planes.width, border);
#pragma unroll 2
      for (int y = threadIdx.x / 32; y < rows; y += kCorrelateThreads / 32) {
        const i64 down = border_index(top + part.top + y, planes.height, border);
        const i64 at = (from * planes.height + down) * planes.width + across;
        tile[y * pitch + x] = (across | down) < 0 ? constant : convert<F>(image[at]);
      }
    }
    __syncthreads();
#pragma unroll 1
    for (int x = 0; x < part.columns; ++x) {
      const Taps<const F*> taps = {weights + part.first_weight + x * part.rows, part.rows, border};
      const F* samples = tile + first_row * pitch + column + x;
      const auto read = [&](int i) { return samples[i * pitch]; };
      if (part.columns_with_zeros >> x & 1) {
        filter_line<true>(taps, read, sums);
      } else {
        filter_line(taps, read, sums);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const i64 y = top + first_row + i, x = left + column;
    const i64 index = (plane * planes.height + y) * planes.width + x;
    if (y < planes.height && x < planes.width) out[index] = convert<Out>(finish(sums[i], index));
  }
}

// For weights that are few or far apart. Each row of `offsets` is a tap's place relative to the
// output, then the same as a flat index.
template <class T, class F, class Out, int N, class Finish>
__global__ void correlate_taps(const T* image, Out* out, const Lattice<N> lattice,
                               const Coordinates<N> reach, const Coordinates<N + 1>* offsets,
                               i64 taps, const F* weights, Border border, F constant,
                               const Finish finish) {
  const i64 index = global_thread();
  if (index >= lattice.count()) return;
  const Coordinates<N> position = lattice.point(index), shape = lattice.size;
  bool is_inside = true;
  for (int axis = 0; axis < N; ++axis) {
    is_inside &= position[axis] >= reach[axis] && position[axis] + reach[axis] < shape[axis];
  }
  F sum = 0;
  for (i64 tap = 0; tap < taps; ++tap) {
    i64 source = index + offsets[tap][N];
    if (!is_inside) {
      source = 0;
      for (int axis = 0; axis < N && source >= 0; ++axis) {
        const i64 at = border_index(position[axis] + offsets[tap][axis], shape[axis], border);
        source = at < 0 ? -1 : source * shape[axis] + at;
      }
    }
    sum += unfused_product(weights[tap], source < 0 ? constant : convert<F>(image[source]));
  }
  out[index] = convert<Out>(finish(sum, index));
}
