// Comparisons of two images.

// The squared difference, and the first image's value and square.
template <class F>
struct ErrorTerms {
  template <class A, class B>
  __device__ Pixel<F, 3> operator()(A a, B b) const {
    return {{(F(a) - F(b)) * (F(a) - F(b)), F(a), F(a) * F(a)}};
  }
};

// The place of two values in a joint histogram. The last edge belongs to the last bin.
struct JointBin {
  const double *first_edges, *second_edges;
  i64 first_bins, second_bins;

  static __device__ i64 find(double value, const double* edges, i64 bins) {
    if (!(value >= edges[0] && value <= edges[bins])) return -1;
    int low = 0, high = int(bins);
    while (high - low > 1) {
      const int middle = (low + high) / 2;
      (value >= edges[middle] ? low : high) = middle;
    }
    return low;
  }

  template <class A, class B>
  __device__ i64 operator()(A a, B b) const {
    const i64 row = find(a, first_edges, first_bins), column = find(b, second_edges, second_bins);
    return (row | column) < 0 ? -1 : row * second_bins + column;
  }
};

// The values whose local means structural similarity is made of.
template <class F>
struct SimilarityTerms {
  template <class A, class B>
  __device__ Pixel<F, 5> operator()(A a, B b) const {
    const F x = F(a), y = F(b);
    return {{x, y, x * x, y * y, x * y}};
  }
};

// The similarity of a window: a ratio for its means, times one for its variances.
template <class F>
struct Similarity {
  F mean_floor, variance_floor, variance_scale;

  // The similarity, then the three factors whose local means make up its gradient.
  __device__ Pixel<F, 4> operator()(Pixel<F, 5> means) const {
    const F x = means[0], y = means[1];
    const auto covariance = [&](int term, F a, F b) {
      return variance_scale * (means[term] - a * b);
    };
    const F mean_above = 2 * x * y + mean_floor, mean_below = x * x + y * y + mean_floor;
    const F above = 2 * covariance(4, x, y) + variance_floor;
    const F below = covariance(2, x, x) + covariance(3, y, y) + variance_floor;
    const F divisor = mean_below * below, similarity = mean_above * above / divisor;
    const F rest = (x * (above - mean_above) - y * (below - mean_below) * similarity) / divisor;
    return {{similarity, mean_above / divisor, -similarity / below, rest}};
  }
};

// Each block's sum of the similarity, over the pixels at least `margin` from every edge.
template <class F, int N>
__global__ void __launch_bounds__(kPointwiseThreads)
    sum_similarity(const Similarity<F> similarity, const F* __restrict__ means, i64 size,
                   const Coordinates<N> shape, const Coordinates<N> margin, double* sums) {
  Accumulator<Sum, double, 1> share;
  for (i64 index = global_thread(); index < size; index += gridDim.x * kPointwiseThreads) {
    Pixel<F, 5> terms;
#pragma unroll
    for (int i = 0; i < 5; ++i) terms[i] = means[i * size + index];
    const Coordinates<N> position = unravel(index, shape);
    bool is_inside = true;
    for (int axis = 0; axis < N; ++axis) {
      is_inside &= position[axis] >= margin[axis] && position[axis] + margin[axis] < shape[axis];
    }
    if (is_inside) share.add(similarity(terms)[0]);
  }
  share.store_block_result(sums + blockIdx.x);
}

// At a pixel that is no gap, the distance given for it and 1.
struct OutsideGaps {
  __device__ Pixel<double, 2> operator()(bool is_gap, double distance) const {
    return {{is_gap ? 0 : distance, double(!is_gap)}};
  }
};

struct IsZero {
  template <class T>
  __device__ bool operator()(T value) const {
    return value == 0;
  }
};
