// The steps of optical flow, by TV-L1 (Zach, Pock and Bischof, DAGM 2007) and by Lucas and Kanade's
// least squares in a window. Both warp the moved image by the flow so far, take it for linear
// there, and correct the flow. A flow, like a gradient, has a plane for each axis.

#include "pointwise.cuh"

// The image where the flow leads, interpolated linearly and continued by its edge.
template <class F, int N>
__global__ void follow_flow(const F* image, const F* flow, F* out, i64 size,
                            const Coordinates<N> shape) {
  const i64 index = global_thread();
  if (index >= size) return;
  Coordinates<N> corner = unravel(index, shape);
  double shares[N];
  for (int axis = 0; axis < N; ++axis) {
    const F target = F(corner[axis]) + flow[axis * size + index];
    const double inside = clamp(double(target), 0.0, double(shape[axis] - 1));
    corner[axis] = convert<i64>(inside);
    shares[axis] = inside - corner[axis];
  }
  double sum = 0;
  for (int side = 0; side < 1 << N; ++side) {
    i64 source = 0;
    double weight = 1;
    for (int axis = 0; axis < N; ++axis) {
      const int is_far = side >> axis & 1;
      source = source * shape[axis] + min(corner[axis] + is_far, shape[axis] - 1);
      weight *= is_far ? shares[axis] : 1 - shares[axis];
    }
    sum += weight * image[source];
  }
  out[index] = F(sum);
}

template <class F, int N>
__device__ __forceinline__ F dot(const Pixel<F, N>& a, const Pixel<F, N>& b) {
  F sum = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) sum += a[i] * b[i];
  return sum;
}

// The difference of the images that would be left with no flow, were the moved one linear.
struct Residual {
  template <class F, int N>
  __device__ F operator()(Pixel<F, N> flow, Pixel<F, N> slope, F moved, F reference) const {
    return moved - reference - dot(slope, flow);
  }
};

// Moves the flow along the gradient until the difference is gone, but by at most `pull` times it.
template <class F>
struct PullToData {
  F pull;
  template <int N>
  __device__ Pixel<F, N> operator()(Pixel<F, N> flow, Pixel<F, N> slope, F residual) const {
    const F squares = dot(slope, slope), difference = residual + dot(slope, flow);
    const F move = clamp(difference / (squares == 0 ? 1 : squares), -pull, pull);
#pragma unroll
    for (int i = 0; i < N; ++i) flow[i] -= move * slope[i];
    return flow;
  }
};

// Lucas and Kanade's normal equations: for each row, the upper triangle's part and the right side.
struct NormalEquations {
  template <class F, int N>
  __device__ auto operator()(Pixel<F, N> slope, F residual) const {
    Pixel<F, N*(N + 3) / 2> terms;
    int term = 0;
#pragma unroll
    for (int row = 0; row < N; ++row) {
#pragma unroll
      for (int j = row; j <= N; ++j) terms[term++] = slope[row] * (j < N ? slope[j] : -residual);
    }
    return terms;
  }
};

// By elimination, which needs no pivoting here: the matrix is positive. A singular one gives 0.
template <int N>
struct SolveEquations {
  template <class Terms>
  __device__ Pixel<double, N> operator()(Terms terms) const {
    double rows[N][N + 1], determinant = 1;
    int term = 0;
    for (int row = 0; row < N; ++row) {
      for (int j = row; j <= N; ++j) rows[row][j] = terms[term++];
    }
    for (int pivot = 0; pivot < N; ++pivot) {
      if (rows[pivot][pivot] == 0) return {};
      determinant *= rows[pivot][pivot];
      for (int row = pivot + 1; row < N; ++row) {
        const double factor = rows[pivot][row] / rows[pivot][pivot];
        for (int j = row; j <= N; ++j) rows[row][j] -= factor * rows[pivot][j];
      }
    }
    if (fabs(determinant) < 1e-14) return {};
    Pixel<double, N> solution;
    for (int row = N - 1; row >= 0; --row) {
      for (int j = row + 1; j < N; ++j) rows[row][N] -= rows[row][j] * solution[j];
      solution[row] = rows[row][N] / rows[row][row];
    }
    return solution;
  }
};
