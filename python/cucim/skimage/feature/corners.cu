// Measures of the structure tensor and the Hessian, each given as its upper triangle by rows.

#include "../_shared/eigenvalues.cuh"
#include "derivatives.cuh"
#include "pointwise.cuh"

// The products of each two channels: the upper triangle of a vector times itself.
struct OuterProduct {
  template <class F, int N>
  __device__ auto operator()(Pixel<F, N> vector) const {
    Pixel<F, N*(N + 1) / 2> upper;
    int entry = 0;
#pragma unroll
    for (int i = 0; i < N * N; ++i) {
      if (i / N <= i % N) upper[entry++] = vector[i / N] * vector[i % N];
    }
    return upper;
  }
};

template <int N>
struct Eigenvalues {
  template <class Upper>
  __device__ auto operator()(Upper upper) const {
    return eigenvalues<N>(upper);
  }
};

template <int N>
struct Determinant {
  template <class F, int Entries>
  __device__ F operator()(Pixel<F, Entries> upper) const {
    if constexpr (N == 2) return upper[0] * upper[2] - upper[1] * upper[1];
    const auto values = eigenvalues<N>(upper);
    F product = 1;
#pragma unroll
    for (int i = 0; i < N; ++i) product *= values[i];
    return product;
  }
};

struct ShapeIndex {
  template <class F>
  __device__ F operator()(Pixel<F, 3> hessian) const {
    const auto values = eigenvalues<2>(hessian);
    return F(0.6366197723675814) * atan((values[1] + values[0]) / (values[1] - values[0]));
  }
};

template <class F>
struct Harris {
  F k, epsilon;
  bool uses_k;
  __device__ F operator()(Pixel<F, 3> tensor) const {
    const F determinant = Determinant<2>()(tensor), trace = tensor[0] + tensor[2];
    return uses_k ? determinant - k * (trace * trace) : 2 * determinant / (trace + epsilon);
  }
};

struct ShiTomasi {
  template <class F>
  __device__ F operator()(Pixel<F, 3> tensor) const {
    return eigenvalues<2>(tensor)[1];
  }
};

// The size and the roundness of the error ellipse.
struct Foerstner {
  template <class F>
  __device__ Pixel<F, 2> operator()(Pixel<F, 3> tensor) const {
    const double trace = tensor[0] + tensor[2];  // the products of faint slopes underflow a float
    const double determinant = double(tensor[0]) * tensor[2] - double(tensor[1]) * tensor[1];
    if (trace == 0) return {};
    return {{F(determinant / trace), F(4 * determinant / (trace * trace))}};
  }
};

// Takes the gradient, and the gradients of its two components.
struct KitchenRosenfeld {
  template <class F>
  __device__ F operator()(Pixel<F, 2> slope, Pixel<F, 2> of_down, Pixel<F, 2> of_across) const {
    const F y = slope[0], x = slope[1], squares = x * x + y * y;
    const F bend = of_across[1] * (y * y) + of_down[0] * (x * x) - 2 * of_across[0] * x * y;
    return squares == 0 ? 0 : bend / squares;
  }
};

// The Hessian's determinant from box filters of `size` pixels on an integral image, as in SURF.
struct BoxDeterminant {
  const double* sums;
  Coordinates<2> shape;
  i64 size;
  double scale;

  __device__ double operator()(i64 index) const {
    const Coordinates<2> centre = unravel(index, shape);
    const int last_row = shape[0] - 1, last_column = shape[1] - 1;
    const auto box = [&](int down, int across, int height, int width) {
      const int top = clamp(int(centre[0]) + down, 0, last_row);
      const int left = clamp(int(centre[1]) + across, 0, last_column);
      const int right = clamp(left + width, 0, last_column);
      const double* upper = sums + i64(top) * (last_column + 1);
      const double* lower = sums + i64(clamp(top + height, 0, last_row)) * (last_column + 1);
      return max(upper[left] + lower[right] - upper[right] - lower[left], 0.0);
    };
    const int side = size, half = (side - 1) / 2, lobe = side / 3, span = 2 * lobe - 1;
    const double xy = (box(-lobe, 1, lobe, lobe) + box(1, -lobe, lobe, lobe) -
                       box(-lobe, -lobe, lobe, lobe) - box(1, 1, lobe, lobe)) *
                      scale;
    const double xx = box(1 - lobe, -half, span, side) - 3 * box(1 - lobe, -lobe / 2, span, lobe);
    const double yy = box(-half, 1 - lobe, side, span) - 3 * box(-lobe / 2, 1 - lobe, lobe, span);
    return (xx * scale) * (yy * scale) - 0.81 * (xy * xy);
  }
};
