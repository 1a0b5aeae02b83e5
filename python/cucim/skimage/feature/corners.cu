// The structure tensor and the Hessian, each as its upper triangle by rows, and measures of them.

#include "../_shared/eigenvalues.cuh"
#include "pointwise.cuh"

// Takes the index of a pixel, and gives scipy.ndimage.sobel along each axis. Differences come
// first, so flat parts give zero. The constant stands beside the result of each pass, as in SciPy.
template <class T, class F, class Index, int N, bool ToUnit>
struct Slopes {
  const T* image;
  Pixel<Index, N> shape;
  F constant;
  Border border;

  struct Around {
    Index step[N][2];
    bool is_outside[N][2];
  };

  __device__ Pixel<F, N> operator()(i64 index) const {
    const Pixel<Index, N> here = unravel(index, shape);
    Around around;
    Index stride = 1;
#pragma unroll
    for (int axis = N - 1; axis >= 0; stride *= shape[axis--]) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const Index at = beside(here[axis], side, shape[axis]);
        around.is_outside[axis][side] = at < 0;
        around.step[axis][side] = at < 0 ? 0 : (at - here[axis]) * stride;
      }
    }
    Pixel<F, N> slopes;
    fill<0>(slopes, index, around);
    return slopes;
  }

  // `border_index` for a single step.
  __device__ __forceinline__ Index beside(Index at, int side, Index size) const {
    const Index next = side ? at + 1 : at - 1;
    if (next >= 0 && next < size) return next;
    if (border == Border::constant) return -1;
    if (border == Border::wrap) return size - 1 - at;
    return border == Border::mirror && size > 1 ? 2 * at - next : at;
  }

  template <int Along>
  __device__ __forceinline__ void fill(Pixel<F, N>& slopes, Index own, const Around& around) const {
    slopes[Along] = pass<Along, N - 1>(own, around);
    if constexpr (Along + 1 < N) fill<Along + 1>(slopes, own, around);
  }

  // The difference along one axis, smoothed along the others up to `Axis`.
  template <int Along, int Axis>
  __device__ __forceinline__ F pass(Index own, const Around& around) const {
    if constexpr (Axis == Along) {
      return pass<Along, Axis - 1>(own, around);
    } else {
      constexpr int kAxis = Axis < 0 ? Along : Axis;
      F sides[2];
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const Index other = own + around.step[kAxis][side];
        if constexpr (Axis < 0) {
          sides[side] = ToUnit ? as_unit<F>(image[other]) : convert<F>(image[other]);
        } else {
          sides[side] = pass<Along, Axis - 1>(other, around);
        }
        if (around.is_outside[kAxis][side]) sides[side] = constant;
      }
      if constexpr (Axis < 0) {
        return sides[1] - sides[0];
      } else {
        return 2 * pass<Along, Axis - 1>(own, around) + (sides[0] + sides[1]);
      }
    }
  }
};

// Takes the index of a pixel, and gives np.gradient of np.gradient as an upper triangle.
template <class F, class Index, int N, bool Reversed>
struct SecondDifferences {
  const F* image;
  Pixel<Index, N> shape;

  __device__ auto operator()(i64 index) const {
    const Pixel<Index, N> here = unravel(index, shape);
    Pixel<Index, N> strides;
    strides[N - 1] = 1;
#pragma unroll
    for (int axis = N - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
    // Of value(steps), at a place along the axis.
    const auto slope = [&](int axis, Index place, auto value) {
      const int back = place > 0, forth = place + 1 < shape[axis];
      return (value(forth) - value(-back)) * F(back && forth ? 0.5 : 1);
    };
    Pixel<F, N*(N + 1) / 2> upper;
    int entry = 0;
#pragma unroll
    for (int i = 0; i < N * N; ++i) {
      if (i / N > i % N) continue;
      const int first = Reversed ? N - 1 - i / N : i / N, second = Reversed ? N - 1 - i % N : i % N;
      upper[entry++] = slope(second, here[second], [&](int outer) {
        const Index line = Index(index) + outer * strides[second];
        const Index place = here[first] + (first == second ? outer : 0);
        return slope(first, place, [&](int inner) { return image[line + inner * strides[first]]; });
      });
    }
    return upper;
  }
};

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
