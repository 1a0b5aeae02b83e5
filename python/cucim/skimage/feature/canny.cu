// The middle of Canny's detector (IEEE PAMI 8(6), 1986): the ridges of the gradient's magnitude,
// from a smoothed image. A ridge pixel is weak above the low threshold and strong above the high
// one. The label family then keeps the weak components that hold a strong pixel.

constexpr int kCannyThreads = 256, kCannyWidth = 62, kCannyHeight = 30;

// How much of the smoothing kernel lay on the image, or on its mask. The middle row and column of
// a table that is smaller than the image stand for all those that it leaves out.
template <class F>
struct Coverage {
  const F* shares;  // may be null
  i64 height, width;
  F epsilon;

  static __device__ i64 fold(i64 at, i64 size, i64 kept) {
    return at < kept / 2 ? at : max(at - (size - kept), kept / 2);
  }

  __device__ F correct(F value, i64 y, i64 x, const Coordinates<2>& shape) const {
    if (!shares) return value;
    return value / (shares[fold(y, shape[0], height) * width + fold(x, shape[1], width)] + epsilon);
  }
};

template <class F>
struct Slope {
  F down, across;
  __device__ F magnitude() const { return sqrt(down * down + across * across); }
};

// Sobel's filters, rounded as in scipy.ndimage. `at` points into rows of `Pitch` samples.
template <int Pitch, class F>
__device__ __forceinline__ Slope<F> sobel(const F* at) {
  const auto along = [&](int step, int side) {
    const auto rise = [&](int offset) { return double(at[offset + step] - at[offset - step]); };
    return F(rise(0) * 2 + (rise(-side) + rise(side)));
  };
  return {along(Pitch, 1), along(1, Pitch)};
}

// Whether a magnitude is no less than those interpolated one pixel up and down the slope.
template <int Pitch, class F>
__device__ __forceinline__ bool is_ridge(const F* magnitude, Slope<F> slope) {
  const F down = fabs(slope.down), across = fabs(slope.across);
  const bool is_falling =
      (slope.down < 0 && slope.across > 0) || (slope.down > 0 && slope.across < 0);
  const int row = is_falling ? -Pitch : Pitch;
  const int straight = down > across ? row : 1, diagonal = row + 1;
  const F share = down > across ? across / down : down / across;
  const auto beside = [&](int side) {
    return magnitude[side * diagonal] * share + magnitude[side * straight] * (1.0 - share);
  };
  return beside(1) <= *magnitude && beside(-1) <= *magnitude;
}

// Fills `magnitudes` if that is given, or else `weak` and `strong`.
template <class F>
__global__ void __launch_bounds__(kCannyThreads)
    find_ridges(const F* __restrict__ smooth, const Coordinates<2> shape,
                const Coverage<F> coverage, const bool* mask, F low, F high, F* magnitudes,
                bool* weak, bool* strong) {
  constexpr int kPitch = kCannyWidth + 4, kInnerPitch = kCannyWidth + 2;
  __shared__ F samples[(kCannyHeight + 4) * kPitch];
  __shared__ F lengths[(kCannyHeight + 2) * kInnerPitch];
  i64 tile = blockIdx.x;
  const i64 left = split_off(tile, (shape[1] + kCannyWidth - 1) / kCannyWidth) * kCannyWidth;
  const i64 top = tile * kCannyHeight;

  for (int i = threadIdx.x; i < (kCannyHeight + 4) * kPitch; i += kCannyThreads) {
    const i64 y = clamp(top + i / kPitch - 2, 0ll, shape[0] - 1);
    const i64 x = clamp(left + i % kPitch - 2, 0ll, shape[1] - 1);
    samples[i] = coverage.correct(smooth[y * shape[1] + x], y, x, shape);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < (kCannyHeight + 2) * kInnerPitch; i += kCannyThreads) {
    const F* centre = samples + (i / kInnerPitch + 1) * kPitch + i % kInnerPitch + 1;
    lengths[i] = sobel<kPitch>(centre).magnitude();
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kCannyHeight * kCannyWidth; i += kCannyThreads) {
    const int row = i / kCannyWidth, column = i % kCannyWidth;
    const i64 y = top + row, x = left + column, index = y * shape[1] + x;
    if (y >= shape[0] || x >= shape[1]) continue;
    const F* length = lengths + (row + 1) * kInnerPitch + column + 1;
    if (magnitudes) {
      magnitudes[index] = *length;
      continue;
    }
    bool is_edge = *length >= low && y > 0 && x > 0 && y + 1 < shape[0] && x + 1 < shape[1];
    for (int j = 0; mask && is_edge && j < 9; ++j) {
      is_edge = mask[index + (j / 3 - 1) * shape[1] + j % 3 - 1];
    }
    const F* centre = samples + (row + 2) * kPitch + column + 2;
    is_edge = is_edge && is_ridge<kInnerPitch>(length, sobel<kPitch>(centre));
    weak[index] = is_edge;
    strong[index] = is_edge && *length >= high;
  }
}
