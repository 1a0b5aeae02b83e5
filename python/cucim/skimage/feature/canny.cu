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

  __device__ F divisor(i64 y, i64 x, const Coordinates<2>& shape) const {
    if (!shares) return 1;
    return shares[fold(y, shape[0], height) * width + fold(x, shape[1], width)] + epsilon;
  }

  // Whether the rectangle from (y, x) to (last_y, last_x) lies in the image, and has one divisor.
  __device__ bool is_even(i64 y, i64 x, i64 last_y, i64 last_x, const Coordinates<2>& shape) const {
    if (y < 0 || x < 0 || last_y >= shape[0] || last_x >= shape[1]) return false;
    return !shares || (fold(y, shape[0], height) == fold(last_y, shape[0], height) &&
                       fold(x, shape[1], width) == fold(last_x, shape[1], width));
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
  const F share = (down > across ? across : down) / (down > across ? down : across);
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
  i64 tile = block_index();
  const i64 left = split_off(tile, (shape[1] + kCannyWidth - 1) / kCannyWidth) * kCannyWidth;
  const i64 top = tile * kCannyHeight;

  constexpr int kSamples = (kCannyHeight + 4) * kPitch;
  if (coverage.is_even(top - 2, left - 2, top + kCannyHeight + 1, left + kCannyWidth + 1, shape)) {
    const F divisor = coverage.divisor(top, left, shape);
    const F* corner = smooth + (top - 2) * shape[1] + left - 2;
    F loaded[(kSamples - 1) / kCannyThreads + 1];  // all first, so that the loads overlap
    int i = threadIdx.x;
#pragma unroll
    for (F& sample : loaded) {
      const u32 at = min(i, kSamples - 1);
      sample = corner[at / kPitch * shape[1] + at % kPitch];
      i += kCannyThreads;
    }
    i = threadIdx.x;
#pragma unroll
    for (const F sample : loaded) {
      if (i < kSamples) samples[i] = sample / divisor;
      i += kCannyThreads;
    }
  } else {
#pragma unroll 1
    for (int i = threadIdx.x; i < kSamples; i += kCannyThreads) {
      const i64 y = clamp(top + i / kPitch - 2, 0ll, shape[0] - 1);
      const i64 x = clamp(left + i % kPitch - 2, 0ll, shape[1] - 1);
      samples[i] = smooth[y * shape[1] + x] / coverage.divisor(y, x, shape);
    }
  }
  __syncthreads();

  // A thread keeps to some rows of one column of the tile and its rim.
  constexpr int kRows = (kCannyHeight + 2) * kInnerPitch / kCannyThreads;
  const int column = threadIdx.x % kInnerPitch, first_row = threadIdx.x / kInnerPitch * kRows;
  F* const own_lengths = lengths + first_row * kInnerPitch + column;
  Slope<F> slopes[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i)
    slopes[i] = sobel<kPitch>(samples + (first_row + i + 1) * kPitch + column + 1);
#pragma unroll
  for (int i = 0; i < kRows; ++i) own_lengths[i * kInnerPitch] = slopes[i].magnitude();
  __syncthreads();

  const i64 x = left + column - 1;
  if (column == 0 || column > kCannyWidth || x >= shape[1]) return;
  const int rows_left = min(shape[0] - top, i64(kCannyHeight + 1));  // counted as `row` is
  i64 index = (top + first_row - 1) * shape[1] + x;
#pragma unroll
  for (int i = 0; i < kRows; ++i, index += shape[1]) {
    const int row = first_row + i;
    if (row == 0 || row > min(rows_left, kCannyHeight)) continue;
    const F* length = own_lengths + i * kInnerPitch;
    if (magnitudes) {
      magnitudes[index] = *length;
      continue;
    }
    bool is_edge =
        *length >= low && (top > 0 || row > 1) && row < rows_left && x > 0 && x + 1 < shape[1];
#pragma unroll 1
    for (int j = 0; mask && is_edge && j < 9; ++j) {
      is_edge = mask[index + (j / 3 - 1) * shape[1] + j % 3 - 1];
    }
    is_edge = is_edge && is_ridge<kInnerPitch>(length, slopes[i]);
    weak[index] = is_edge;
    strong[index] = is_edge && *length >= high;
  }
}
