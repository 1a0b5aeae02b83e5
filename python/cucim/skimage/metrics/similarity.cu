// Structural similarity. Variances are small differences of local means, so these must round as
// scikit-image's do: summed in double precision, and rounded to F after each axis.

#include "pointwise.cuh"

constexpr int kTerms = 5;

// The values whose local means the similarity is made of.
template <class F, class A, class B>
__device__ __forceinline__ Pixel<F, kTerms> similarity_terms(A a, B b) {
  const F x = convert<F>(a), y = convert<F>(b);
  return {{x, y, x * x, y * y, x * y}};
}

template <class F>
struct SimilarityTerm {
  i64 wanted;
  template <class A, class B>
  __device__ F operator()(A a, B b) const {
    const Pixel<F, kTerms> terms = similarity_terms<F>(a, b);
    F result = 0;
#pragma unroll
    for (int i = 0; i < kTerms; ++i) result = i == wanted ? terms[i] : result;
    return result;
  }
};

// The similarity of a window: a ratio for its means, times one for its variances.
template <class F>
struct Similarity {
  F mean_floor, variance_floor, variance_scale;

  // The similarity, then the three factors whose local means make up its gradient.
  __device__ Pixel<F, 4> operator()(F x, F y, F xx, F yy, F xy) const {
    const auto covariance = [&](F ab, F a, F b) { return variance_scale * (ab - a * b); };
    const F mean_above = 2 * x * y + mean_floor, mean_below = x * x + y * y + mean_floor;
    const F above = 2 * covariance(xy, x, y) + variance_floor;
    const F below = covariance(xx, x, x) + covariance(yy, y, y) + variance_floor;
    const F divisor = mean_below * below, similarity = mean_above * above / divisor;
    const F rest = (x * (above - mean_above) - y * (below - mean_below) * similarity) / divisor;
    return {{similarity, mean_above / divisor, -similarity / below, rest}};
  }
};

struct SimilarityWindow {
  const double* taps;  // those up to the middle one; the others mirror them
  i64 radius;
  i64 margin;  // pixels this near an edge do not count for the mean

  // The means of terms_at(offset) along one axis. Pairs are added outermost first.
  template <class F, class Terms>
  __device__ __forceinline__ Pixel<F, kTerms> means(Terms terms_at) const {
    auto sums = each(terms_at(0), [&](double term) { return term * taps[radius]; });
#pragma unroll 1
    for (int offset = radius; offset > 0; --offset) {
      const auto before = terms_at(-offset), after = terms_at(offset);
      const double tap = taps[radius - offset];
#pragma unroll
      for (int i = 0; i < kTerms; ++i) sums[i] += (double(before[i]) + double(after[i])) * tap;
    }
    return AsReal<F>()(sums);
  }

  __device__ bool counts(i64 place, i64 size) const {
    return place >= margin && place + margin < size;
  }
};

// Each block's sum of the similarity, and the first `Maps` results of `Similarity` as whole images.
// `shape` and `steps` are of channels, rows and columns; `tiles` counts blocks along them.
// A block goes down `tile_height` rows. Each thread averages down its column, and all but the
// outermost ones then average along the row.
template <class A, class B, class F, int Maps>
__global__ void __launch_bounds__(kPointwiseThreads)
    compare_planes(const A* __restrict__ first, const B* __restrict__ second,
                   const Coordinates<3> shape, const Coordinates<3> steps,
                   const Coordinates<3> tiles, i64 tile_height, const SimilarityWindow window,
                   const Similarity<F> similarity, F* __restrict__ maps, double* sums) {
  __shared__ Pixel<double, kTerms> columns[kPointwiseThreads];
  const Coordinates<3> tile = unravel(blockIdx.x, tiles);
  const int thread = threadIdx.x, radius = window.radius;
  const i64 height = shape[1], width = shape[2], top = tile[1] * tile_height;
  const i64 x = tile[2] * (kPointwiseThreads - 2 * radius) + thread - radius;
  const i64 column = tile[0] * steps[0] + border_index(x, width, Border::reflect) * steps[2];
  const bool has_pixel = thread >= radius && thread + radius < kPointwiseThreads && x < width;
  Accumulator<Sum, double, 1> share;
  for (i64 y = top; y < min(top + tile_height, height); ++y) {
    if (x < width + radius) {
      columns[thread] = AsReal<double>()(window.means<F>([&](int offset) {
        const i64 index = column + border_index(y + offset, height, Border::reflect) * steps[1];
        return similarity_terms<F>(first[index], second[index]);
      }));
    }
    __syncthreads();
    if (has_pixel) {
      const auto means = window.means<F>([&](int offset) { return columns[thread + offset]; });
      const Pixel<F, 4> results = similarity(means[0], means[1], means[2], means[3], means[4]);
      if (window.counts(y, height) && window.counts(x, width)) share.add(results[0]);
#pragma unroll
      for (int i = 0; i < Maps; ++i) {
        maps[i * shape[0] * height * width + column + y * steps[1]] = results[i];
      }
    }
    __syncthreads();
  }
  share.store_block_result(sums + blockIdx.x);
}
