// Samples an image where a map says, interpolating in software.

// A map gives the position in the image for a row and a column of the output.

template <class F>
struct Homography {
  using Real = F;
  static constexpr int kAxes = 2;
  F matrix[3][3];  // on (x, y, 1)
  bool affine;

  // In single precision a fused product would move the position by a visible part of a pixel.
  __device__ F dot(int row, F x, F y) const {
    if constexpr (kSame<F, float>) {
      return unfused_sum(unfused_product(matrix[row][0], x), unfused_product(matrix[row][1], y)) +
             matrix[row][2];
    } else {
      return fma(matrix[row][1], y, unfused_product(matrix[row][0], x)) + matrix[row][2];
    }
  }

  __device__ Pixel<F, 2> operator()(int row, int column) const {
    const F x = dot(0, column, row), y = dot(1, column, row);
    if (affine) return {{y, x}};
    const F depth = dot(2, column, row);
    return {{y / depth, x / depth}};
  }
};

struct Swirl {
  using Real = double;
  static constexpr int kAxes = 2;
  double x, y, rotation, strength, decay;

  __device__ Pixel<double, 2> operator()(int row, int column) const {
    const double dx = column - x, dy = row - y, distance = sqrt(dx * dx + dy * dy);
    const double angle = rotation + strength * exp(-distance / decay) + atan2(dy, dx);
    return {{y + distance * sin(angle), x + distance * cos(angle)}};
  }
};

struct Polar {
  using Real = double;
  static constexpr int kAxes = 2;
  double y, x, rows_per_radian, columns_per_unit;
  bool logarithmic;

  __device__ Pixel<double, 2> operator()(int row, int column) const {
    const double angle = row / rows_per_radian, units = column / columns_per_unit;
    const double distance = logarithmic ? exp(units) : units;
    return {{distance * sin(angle) + y, distance * cos(angle) + x}};
  }
};

template <class Stored, int N>
struct Listed {
  using Real = double;
  static constexpr int kAxes = N;
  const Stored* positions;  // one plane for each axis
  i64 plane, columns;

  __device__ Pixel<double, N> operator()(int row, int column) const {
    Pixel<double, N> position;
    for (int axis = 0; axis < N; ++axis)
      position[axis] = positions[axis * plane + row * columns + column];
    return position;
  }
};

// An interpolator gives the weights of the kTaps samples around a position; `fraction` is measured
// from the sample in front, or for an odd number of taps from half-way to it.

template <int Degree>
struct Spline {
  static constexpr int kTaps = Degree + 1;

  // The recurrence of Cox and de Boor on whole-numbered knots.
  template <class F>
  __device__ static void weigh(F fraction, F* weights) {
    weights[0] = 1;
#pragma unroll
    for (int degree = 1; degree <= Degree; ++degree) {
      F carried = 0;
#pragma unroll
      for (int i = 0; i < degree; ++i) {
        const F share = weights[i] * (F(1) / degree);
        weights[i] = carried + (i + 1 - fraction) * share;
        carried = (fraction + (degree - 1 - i)) * share;
      }
      weights[degree] = carried;
    }
  }
};

struct CatmullRom {
  static constexpr int kTaps = 4;

  template <class F>
  __device__ static void weigh(F t, F* weights) {
    const F s = 1 - t;
    weights[0] = -t * s * s / 2;
    weights[1] = 1 + t * t * (3 * t - 5) / 2;
    weights[2] = 1 + s * s * (3 * s - 5) / 2;
    weights[3] = -s * t * t / 2;
  }
};

// Brings a position into a reflecting image, so that half-way points round as they do in SciPy.
template <class F>
__device__ F fold(F x, int size, Border border) {
  if ((x >= 0 && x <= size - 1) || size == 1) return x;
  if (border != Border::mirror && border != Border::reflect) return x;
  const int repeats_edge = border == Border::reflect;
  const F period = 2 * (F(size) - 1 + repeats_edge),
          turn = fmod(x < 0 ? -x - repeats_edge : x, period);
  return turn >= size || (x < 0 && turn > size - 1) ? period - turn - repeats_edge : turn;
}

template <int N>
struct Sampling {
  int size[N];
  int channels, rows, columns;  // the last two of the output
  int padding;                  // samples in front of the image, on each axis
  Border border;
  bool to_unit;  // whether integers are scaled as by img_as_float

  template <class F>
  __device__ bool sees_only_constant(const Pixel<F, N>& position, int taps) const {
    bool beyond = false;
    for (int axis = 0; axis < N; ++axis) {
      beyond |= position[axis] < -padding - taps || position[axis] > size[axis] + taps;
    }
    return beyond && border == Border::constant;
  }
};

template <class Interpolator, class F, int N>
struct Support {
  static constexpr int kTaps = Interpolator::kTaps;
  F weights[N][kTaps];
  i64 offsets[N][kTaps];  // negative for the constant

  __device__ __forceinline__ Support(const Pixel<F, N>& position, const Sampling<N>& sampling) {
    constexpr F kFar = 1 << 30;
    i64 stride = sampling.channels;
#pragma unroll
    for (int axis = N - 1; axis >= 0; --axis) {
      const int size = sampling.size[axis];
      F x = min(max(position[axis] + sampling.padding, -kFar), kFar);  // NaN lies far outside
      if (kTaps == 1) x = fold(x, size, sampling.border);
      if (kTaps % 2) x += F(0.5);
      const F whole = floor(x);
      Interpolator::weigh(x - whole, weights[axis]);
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        // A neighbour of no weight is not read: it might be NaN.
        const int at = int(whole) + (kTaps == 2 && x == whole ? 0 : tap - (kTaps - 1) / 2);
        offsets[axis][tap] = border_index(at, size, sampling.border) * stride;
      }
      stride *= size;
    }
  }

  template <int Axis, class Read>
  __device__ __forceinline__ F blend(i64 offset, bool outside, Read read) const {
    if constexpr (Axis == N) {
      return read(offset, outside);
    } else {
      F values[kTaps], sum = 0;
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        values[tap] =
            blend<Axis + 1>(offset + offsets[Axis][tap], outside || offsets[Axis][tap] < 0, read);
        sum += weights[Axis][tap] * values[tap];
      }
      if constexpr (kTaps == 2)
        return clamp(sum, min(values[0], values[1]), max(values[0], values[1]));
      return sum;
    }
  }
};

// The common case in few instructions and no branch: all four neighbours lie inside and are finite.
// Returns whether that was so; if not, `values` mean nothing.
template <int Channels, class F, class Read>
__device__ __forceinline__ bool try_bilinear(const Pixel<F, 2>& position,
                                             const Sampling<2>& sampling, Read read, F* values) {
  const F y = position[0], x = position[1], top = floor(y), left = floor(x);
  bool valid = y >= 0 && x >= 0 && y < sampling.size[0] - 1 && x < sampling.size[1] - 1;
  const i64 upper = valid ? (i64(int(top)) * sampling.size[1] + int(left)) * Channels : 0;
  const i64 lower = upper + i64(sampling.size[1]) * Channels;
#pragma unroll
  for (int channel = 0; channel < Channels; ++channel) {
    const F a = read(upper, channel), b = read(upper, Channels + channel);
    const F c = read(lower, channel), d = read(lower, Channels + channel);
    const F above = a + (x - left) * (b - a), below = c + (x - left) * (d - c);
    values[channel] = above + (y - top) * (below - above);
    valid &= isfinite(values[channel]);
  }
  return valid;
}

constexpr int kThreads = 128;
constexpr int kRowsPerThread = 4;

// Calls write(i, channel, value) for the pixels of a column that lie in rows top + i * blockDim.y.
template <class Interpolator, int Channels, class Map, class Read, class Write>
__device__ __forceinline__ void sample_column(const Map& map, const Sampling<Map::kAxes>& sampling,
                                              int top, int column, typename Map::Real cval,
                                              Read read, Write write) {
  using F = typename Map::Real;
  u32 done = 0;
  if constexpr (Interpolator::kTaps == 2 && Map::kAxes == 2 && Channels > 0) {
    if (sampling.size[0] > 1 && sampling.size[1] > 1) {
      F values[kRowsPerThread][Channels];
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        const int row = min(int(top + i * blockDim.y), sampling.rows - 1);
        done |= u32(try_bilinear<Channels>(map(row, column), sampling, read, values[i])) << i;
      }
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        if (int(top + i * blockDim.y) >= sampling.rows || !(done >> i & 1)) continue;
        for (int channel = 0; channel < Channels; ++channel) write(i, channel, values[i][channel]);
      }
    }
  }
  const int channels = Channels ? Channels : sampling.channels;
#pragma unroll 1
  for (int i = 0, row = top; i < kRowsPerThread && row < sampling.rows; ++i, row += blockDim.y) {
    if (done >> i & 1) continue;
    const auto position = map(row, column);
    if (sampling.sees_only_constant(position, Interpolator::kTaps)) {
      for (int channel = 0; channel < channels; ++channel) write(i, channel, cval);
      continue;
    }
    const Support<Interpolator, F, Map::kAxes> support(position, sampling);
    const auto sample = [&](i64 offset, bool outside) { return outside ? cval : read(offset, 0); };
    for (int channel = 0; channel < channels; ++channel)
      write(i, channel, support.template blend<0>(channel, false, sample));
  }
}

// `Channels` is 0 if only `sampling` knows. `shows_cval`, unless null, is set if a result is
// `cval`.
template <class T, class Out, class Map, class Interpolator, int Channels>
__global__ void __launch_bounds__(kThreads)
    warp(const T* __restrict__ image, Out* __restrict__ out, const Map map,
         const Sampling<Map::kAxes> sampling, double cval, u64* shows_cval) {
  using F = typename Map::Real;
  const u32 across = (sampling.columns + blockDim.x - 1) / blockDim.x;
  const int column = block_index() % across * blockDim.x + threadIdx.x;
  const int top = block_index() / across * blockDim.y * kRowsPerThread + threadIdx.y;
  if (column >= sampling.columns || top >= sampling.rows) return;
  const int channels = Channels ? Channels : sampling.channels;
  const i64 row_step = i64(blockDim.y) * sampling.columns * channels;
  Out* const first = out + (i64(top) * sampling.columns + column) * channels;
  bool shown = false;
  const auto read = [&](i64 offset, int more) {
    const T sample = (image + offset)[more];
    return sampling.to_unit ? as_unit<F>(sample) : convert<F>(sample);
  };
  const auto write = [&](int i, int channel, F value) {
    first[i * row_step + channel] = convert<Out>(value);
    shown |= value == F(cval);
  };
  sample_column<Interpolator, Channels>(map, sampling, top, column, F(cval), read, write);
  if (shown && shows_cval && !*shows_cval) *shows_cval = 1;
}
