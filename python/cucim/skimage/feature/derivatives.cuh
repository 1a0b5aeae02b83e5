// First and second derivatives at a pixel, as operations that measures can follow.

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
