// Matching of templates and of descriptors.

#include "pointwise.cuh"

// From a window's product with the template less its mean, and its sum and sum of squares.
struct NormalizedCorrelation {
  double volume, template_squares, least;
  __device__ double operator()(double product, double sum, double squares) const {
    const double norm = sqrt(greatest((squares - sum * sum / volume) * template_squares, 0.0));
    return norm > least ? product / norm : 0;
  }
};

// scipy.spatial.distance's metrics. Each takes the pairs of values in turn.
enum class Metric {
  braycurtis,
  canberra,
  chebyshev,
  cityblock,
  cosine,
  euclidean,
  hamming,
  jaccard,
  minkowski,
  sqeuclidean
};

template <Metric M>
struct Distance {
  double p, sum = 0, first = 0, second = 0;

  __device__ void add(double a, double b) {
    const double gap = fabs(a - b);
    if (M == Metric::braycurtis) sum += gap, first += fabs(a + b);
    if (M == Metric::canberra && gap != 0) sum += gap / (fabs(a) + fabs(b));
    if (M == Metric::chebyshev) sum = greatest(sum, gap);
    if (M == Metric::cityblock) sum += gap;
    if (M == Metric::cosine) sum += a * b, first += a * a, second += b * b;
    if (M == Metric::euclidean || M == Metric::sqeuclidean) sum += gap * gap;
    if (M == Metric::hamming) sum += a != b, first += 1;
    if (M == Metric::jaccard) sum += (a != 0) != (b != 0), first += a != 0 || b != 0;
    if (M == Metric::minkowski) sum += pow(gap, p);
  }

  __device__ double result() const {
    if (M == Metric::braycurtis || M == Metric::hamming) return sum / first;
    if (M == Metric::jaccard) return first == 0 ? 0 : sum / first;
    if (M == Metric::cosine) return 1 - clamp(sum / (sqrt(first) * sqrt(second)), -1.0, 1.0);
    if (M == Metric::minkowski) return pow(sum, 1 / p);
    return M == Metric::euclidean ? sqrt(sum) : sum;
  }
};

// The descriptors are the rows of `first` and the columns of `second`.
template <class T, Metric M>
__global__ void measure_distances(const T* first, const T* second, double* distances,
                                  const Coordinates<2> shape, i64 length, double p) {
  const i64 index = global_thread();
  if (index >= shape[0] * shape[1]) return;
  const Coordinates<2> pair = unravel(index, shape);
  Distance<M> distance = {p};
  for (i64 i = 0; i < length; ++i) {
    distance.add(Computed<T>(first[pair[0] * length + i]),
                 Computed<T>(second[i * shape[1] + pair[1]]));
  }
  distances[index] = distance.result();
}

// Takes the index of a row or a column of the distances. Gives where its least is, that least, and
// the least of the rest. As in NumPy, NaN comes first.
struct Nearest {
  const double* distances;
  i64 line_step, step, length;

  __device__ Pixel<double, 3> operator()(i64 line) const {
    double place = 0, best = distances[line * line_step], next = infinity();
#pragma unroll 16
    for (i64 i = 1; i < length; ++i) {
      const double distance = distances[line * line_step + i * step];
      const bool wins = best == best && !(distance >= best);
      next = least(next, wins ? best : distance);
      if (wins) place = i, best = distance;
    }
    return {{place, best, next}};
  }
};
