// Structural similarity. Variances are small differences of local means, so these must round as
// scikit-image's do: summed in double precision, and rounded to F after each axis.

#include "windows.cuh"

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

// Each block's sum of the similarity, and the first `Maps` results of `Similarity` as whole images.
// Pixels within `margin` of an edge do not count for the sum.
template <class Plan, class A, class B, class F, int Maps>
__global__ void __launch_bounds__(kWindowThreads, 3)
    compare_planes(const Plan windows, const A* __restrict__ first, const B* __restrict__ second,
                   const Similarity<F> similarity, i64 margin, F* __restrict__ maps, double* sums) {
  const i64 height = windows.shape[1], width = windows.shape[2];
  Accumulator<Sum, double, 1> share;
  const auto terms_at = [&](i64 index) { return similarity_terms<F>(first[index], second[index]); };
  windows.sum(terms_at, [&](const WindowRun& run, int i, const Sums<kTerms>& means) {
    const Pixel<F, 4> results =
        similarity(F(means[0]), F(means[1]), F(means[2]), F(means[3]), F(means[4]));
    if (i >= run.count) return;
    if (min(run.y, height - 1 - run.y) >= margin && run.x + i >= margin &&
        run.x + i < width - margin)
      share.add(results[0]);
#pragma unroll
    for (int map = 0; map < Maps; ++map) {
      maps[map * windows.shape[0] * height * width + run.index + i * run.step] = results[map];
    }
  });
  share.store_block_result(sums + block_index());
}

struct MeanOf {
  double count;
  __device__ double operator()(double sum) const { return sum / count; }
};
