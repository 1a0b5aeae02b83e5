// Co-occurrence of grey levels, and local binary patterns.

#include "pointwise.cuh"

constexpr int kNearPairs = 8192;

// Counts pairs at the step blockIdx.y. Most pairs have like levels, so a block first counts the
// band around the diagonal in shared memory. Every value is below `levels`.
template <class T>
__global__ void __launch_bounds__(kPointwiseThreads)
    count_pairs(const T* __restrict__ image, const Coordinates<2> shape,
                const Coordinates<2>* steps, int levels, u32* counts) {
  __shared__ u32 near[kNearPairs];
  const int band = kNearPairs / levels;
  const auto add = [&](i64 first, i64 second, u32 count) {
    atomicAdd(counts + (first * levels + second) * gridDim.y + blockIdx.y, count);
  };
  for (int i = threadIdx.x; i < kNearPairs; i += blockDim.x) near[i] = 0;
  __syncthreads();
  const Coordinates<2> step = steps[blockIdx.y];
  const i64 bottom = shape[0] - max(step[0], 0ll), right = shape[1] - max(step[1], 0ll);
  for (i64 y = max(-step[0], 0ll) + block_index(); y < bottom; y += gridDim.x) {
    const T* row = image + y * shape[1];
    for (i64 x = max(-step[1], 0ll) + threadIdx.x; x < right; x += blockDim.x) {
      const int first = int(row[x]), second = int(row[x + step[0] * shape[1] + step[1]]);
      const int offset = second - first + band / 2;
      if (u32(offset) < u32(band)) {
        atomicAdd(near + offset * levels + first, 1u);
      } else {
        add(first, second, 1);
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < band * levels; i += blockDim.x) {
    if (near[i]) add(i % levels, i % levels + i / levels - band / 2, near[i]);
  }
}

enum class Property : int {
  contrast,
  dissimilarity,
  homogeneity,
  second_moment,
  energy,
  entropy,
  mean,
  variance,
  deviation,
  correlation
};

constexpr int kMatrixParts = 32;
using MatrixSums = Pixel<double, 3>;

__device__ __forceinline__ MatrixSums join_parts(const MatrixSums* parts, i64 matrix) {
  Accumulator<Sum, double, 3> sums;
#pragma unroll 8
  for (int part = 0; part < kMatrixParts; ++part) sums.add(parts[matrix * kMatrixParts + part]);
  return {{sums.values[0], sums.values[1], sums.values[2]}};
}

// What an entry adds to a property. `centre` is the matrix's mean row and column.
__device__ __forceinline__ MatrixSums property_terms(Property property, double share, double row,
                                                     double column, Pixel<double, 2> centre) {
  const double gap = fabs(row - column), down = row - centre[0], across = column - centre[1];
  switch (property) {
    case Property::contrast:
      return {{share * gap * gap}};
    case Property::dissimilarity:
      return {{share * gap}};
    case Property::homogeneity:
      return {{share / (1 + gap * gap)}};
    case Property::second_moment:
    case Property::energy:
      return {{share * share}};
    case Property::entropy:
      return {{share == 0 ? 0 : -share * log(share)}};
    case Property::mean:
      return {{share * row}};
    default:
      return {{share * down * down, share * across * across, share * down * across}};
  }
}

// A block sums one part of a matrix: without `moments` its total and first moments, and with
// those the property's terms.
template <class T>
__global__ void __launch_bounds__(kPointwiseThreads)
    sum_matrices(const T* __restrict__ matrices, i64 levels, i64 count, Property property,
                 const MatrixSums* moments, MatrixSums* parts) {
  const i64 matrix = block_index() / kMatrixParts;
  const MatrixSums sums = moments ? join_parts(moments, matrix) : MatrixSums{};
  const double total = sums[0] == 0 ? 1 : sums[0];
  const Pixel<double, 2> centre = {{sums[1] / total, sums[2] / total}};
  Accumulator<Sum, double, 3> share;
  for (i64 row = block_index() % kMatrixParts; row < levels; row += kMatrixParts) {
    for (i64 column = threadIdx.x; column < levels; column += kPointwiseThreads) {
      const double value = Computed<T>(matrices[(row * levels + column) * count + matrix]);
      share.add(moments ? property_terms(property, value / total, row, column, centre)
                        : MatrixSums{{value, value * row, value * column}});
    }
  }
  share.store_block_result(parts[block_index()].samples);
}

__global__ void finish_property(const MatrixSums* parts, i64 count, Property property,
                                double* out) {
  const i64 matrix = global_thread();
  if (matrix >= count) return;
  const MatrixSums sums = join_parts(parts, matrix);
  if (property == Property::correlation) {
    // A single row or column has no spread but that of its mean's rounding.
    out[matrix] = min(sums[0], sums[1]) < 1e-20 ? 1 : sums[2] / (sqrt(sums[0]) * sqrt(sums[1]));
  } else {
    const bool is_root = property == Property::energy || property == Property::deviation;
    out[matrix] = is_root ? sqrt(sums[0]) : sums[0];
  }
}

enum class Pattern { as_sampled, rotated, uniform, placed_uniform, variance };

template <class T>
__device__ __forceinline__ double bilinear(const T* image, const Coordinates<2>& shape, double y,
                                           double x) {
  const double top = floor(y), left = floor(x), down = y - top, across = x - left;
  const auto sample = [&](i64 row, i64 column) {
    const bool is_inside = u64(row) < u64(shape[0]) && u64(column) < u64(shape[1]);
    return is_inside ? double(Computed<T>(image[row * shape[1] + column])) : 0;
  };
  const auto along = [&](i64 row) {
    return (1 - across) * sample(row, i64(left)) + across * sample(row, i64(left) + (across > 0));
  };
  return (1 - down) * along(i64(top)) + down * along(i64(top) + (down > 0));
}

// Compares each pixel with `count` points around it.
template <class T, Pattern Kind>
__global__ void find_patterns(const T* __restrict__ image, const Coordinates<2> shape,
                              const Pixel<double, 2>* points, int count, double* out) {
  const i64 index = global_thread();
  if (index >= shape[0] * shape[1]) return;
  const Coordinates<2> at = unravel(index, shape);
  const double centre = Computed<T>(image[index]);
  u64 bits = 0;
  int ones = 0, changes = 0, last_rise = 0;
  bool previous = false;
  double sum = 0, squares = 0;
  for (int i = 0; i < count; ++i) {
    const double value = bilinear(image, shape, at[0] + points[i][0], at[1] + points[i][1]);
    const bool is_set = value - centre >= 0;
    bits |= u64(is_set) << (i & 63);
    ones += is_set;
    changes += i > 0 && is_set != previous;
    if (is_set && !previous) last_rise = i;
    previous = is_set;
    sum += value, squares += value * value;
  }
  if constexpr (Kind == Pattern::variance) {
    const double variance = (squares - sum * sum / count) / count;
    out[index] = variance == 0 ? not_a_number() : variance;
  } else if constexpr (Kind == Pattern::uniform) {
    out[index] = changes <= 2 ? ones : count + 1;
  } else if constexpr (Kind == Pattern::placed_uniform) {
    // Patterns with one run of ones are numbered by its length, then by where it starts.
    const i64 all_set = i64(count) * (count - 1) + 1;
    const i64 one_run = 1 + i64(ones - 1) * count + (count - last_rise) % count;
    out[index] = changes > 2 ? all_set + 1 : ones == 0 ? 0 : ones == count ? all_set : one_run;
  } else {
    u64 code = bits;
    for (int i = 1; Kind == Pattern::rotated && i < count; ++i) {
      bits = bits >> 1 | (bits & 1) << (count - 1);
      code = min(code, bits);
    }
    out[index] = double(code);
  }
}
