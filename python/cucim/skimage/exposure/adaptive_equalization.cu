// Contrast-limited adaptive histogram equalisation (Zuiderveld, Graphics Gems IV, 1994): a tone
// curve for each tile, and a blend of the nearest tiles' curves for each pixel. Compiled with
// unfused arithmetic.

#include "../_shared/sample_types.cuh"

constexpr int kTopLevel = 16383;  // of 14 bits
constexpr int kCurveThreads = 64;
constexpr int kBatch = 8;  // of a thread's loads that are under way at once

// Stretches 16-bit values over 14 bits, and finds the bin there.
struct LevelBin {
  double least_value, span;
  u32 levels_per_bin;
  __device__ u32 operator()(u16 value) const {
    const double level =
        span > 0 ? rint((value - least_value) / span * kTopLevel) : least(int(value), kTopLevel);
    return u32(level) / levels_per_bin;
  }
};

template <int N>
struct Tiling {
  Coordinates<N> shape, tile, tiles;
  i64 tile_size, bins;
};

// Blocks share the tiles' rows; rows of more than one block's width are walked in steps.
// Tiles that overhang the image see its mirror image.
template <int N, bool InShared>
__global__ void count_tiles(const u16* __restrict__ image, const Tiling<N> tiling,
                            u32 blocks_per_tile, u64* counts) {
  const i64 tile = block_index() / blocks_per_tile, width = tiling.tile[N - 1];
  u32* local = dynamic_shared<u32>();
  counts += tile * tiling.bins;
  if constexpr (InShared) {
    for (int i = thread_in_block(); i < tiling.bins; i += blockDim.x * blockDim.y) local[i] = 0;
    __syncthreads();
  }
  const Coordinates<N> corner = unravel(tile, tiling.tiles);
  const auto source = [&](int axis, i64 within) {
    return border_index(corner[axis] * tiling.tile[axis] + within, tiling.shape[axis],
                        Border::mirror);
  };
  const auto count = [&](int bin) {
    if constexpr (InShared) {
      atomicAdd(local + bin, 1u);
    } else {
      atomicAdd(counts + bin, 1ull);
    }
  };
  const i64 left = corner[N - 1] * width, inside = min(width, tiling.shape[N - 1] - left);
  for (i64 row = block_index() % blocks_per_tile * blockDim.y + threadIdx.y;
       row * width < tiling.tile_size; row += blocks_per_tile * blockDim.y) {
    const Coordinates<N> within = unravel(row * width, tiling.tile);
    i64 start = 0;
    for (int axis = 0; axis < N - 1; ++axis) {
      start = (start + source(axis, within[axis])) * tiling.shape[axis + 1];
    }
    i64 x = threadIdx.x;
    for (; x + (kBatch - 1) * blockDim.x < inside; x += kBatch * blockDim.x) {
      int bins[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) bins[i] = image[start + left + x + i * blockDim.x];
#pragma unroll
      for (const int bin : bins) count(bin);
    }
#pragma unroll 1
    for (; x < width; x += blockDim.x) count(image[start + source(N - 1, x)]);
  }
  if constexpr (InShared) {
    __syncthreads();
    for (int i = thread_in_block(); i < tiling.bins; i += blockDim.x * blockDim.y) {
      if (local[i]) atomicAdd(counts + i, u64(local[i]));
    }
  }
}

// A block caps one tile's counts at `limit`, hands what it cut off to the other bins, and sums
// them up to a curve. Each thread owns a run of bins.
template <class Level>
__global__ void __launch_bounds__(kCurveThreads)
    make_curves(i64* counts, int bins, i64 limit, double levels_per_pixel, Level* curves) {
  counts += i64(block_index()) * bins;
  curves += i64(block_index()) * bins;
  const int share = (bins + kCurveThreads - 1) / kCurveThreads;
  const int first = threadIdx.x * share, end = min(first + share, bins);
  const auto over_bins = [&](auto term) {
    i64 sum = 0;
    for (int bin = first; bin < end; ++bin) sum += term(bin, counts[bin]);
    return block_prefix_sum<kCurveThreads>(sum);
  };

  i64 excess = over_bins([&](int, i64 count) { return greatest(count - limit, 0ll); }).total;
  const i64 even_share = excess / bins;
  excess -= over_bins([&](int, i64& count) {
              const i64 capped = least(count, limit);
              count = capped + 2 * even_share >= limit ? limit : capped + even_share;
              return count - capped;
            }).total;

  // The rest goes one by one to evenly spaced bins, starting one bin further on each time.
  // Each round over the starts gives at least one away.
  for (int start = 0; excess > 0; start = (start + 1) % bins) {
    const i64 open = over_bins([&](int, i64 count) { return count < limit; }).total;
    if (open == 0) break;
    const int step = int(greatest(open / excess, 1ll));
    excess -= over_bins([&](int bin, i64& count) {
                const bool gets_one = count < limit && bin >= start && (bin - start) % step == 0;
                count += gets_one;
                return gets_one;
              }).total;
  }

  i64 running = over_bins([](int, i64 count) { return count; }).before;
  for (int bin = first; bin < end; ++bin) {
    running += counts[bin];
    curves[bin] = Level(floor(least(double(running) * levels_per_pixel, double(kTopLevel))));
  }
}

// For one position on an axis: the two nearest tiles, as offsets into the curves, and the weight
// of the second.
struct alignas(16) Between {
  u32 offsets[2];
  double weight;
};

// `betweens` lists the positions of all axes, one axis after the other.
template <int N, int Run>
__global__ void blend_curves(const u16* image, i64 size, const Coordinates<N> shape,
                             const Between* betweens, const double* curves, u16* out) {
  const i64 first = i64(block_index()) * Run * blockDim.x + threadIdx.x;
  if (first >= size) return;
  u16 levels[Run];  // stored last, so that the loads overlap
#pragma unroll
  for (int i = 0; i < Run; ++i) {
    const i64 index = first + i * blockDim.x < size ? first + i * blockDim.x : first;
    const Coordinates<N> position = unravel(index, shape);
    Between around[N];
    i64 axis_start = 0;
#pragma unroll
    for (int axis = 0; axis < N; axis_start += shape[axis++]) {
      around[axis] = betweens[axis_start + position[axis]];
    }
    const u32 bin = image[index];
    float level = 0;
#pragma unroll
    for (int corner = 0; corner < 1 << N; ++corner) {
      double weight = 1;
      u32 entry = bin;
#pragma unroll
      for (int axis = N - 1; axis >= 0; --axis) {
        const int side = corner >> (N - 1 - axis) & 1;
        weight *= side ? around[axis].weight : 1 - around[axis].weight;
        entry += around[axis].offsets[side];
      }
      level += float(curves[entry] * weight);
    }
    levels[i] = u16(level);
  }
#pragma unroll
  for (int i = 0; i < Run; ++i) {
    if (first + i * blockDim.x < size) out[first + i * blockDim.x] = levels[i];
  }
}
