// Filters that average the pixels which look alike: by their own values in the bilateral filter
// (Tomasi and Manduchi, ICCV 1998), and by the patches around them in non-local means (Buades, Coll
// and Morel, CVPR 2005).

template <class F>
struct Bilateral {
  const F *by_place, *by_color;  // tables of weights
  i64 height, width;
  int window, bins;
  Border border;
  F constant, bins_per_unit;
};

template <class F, int Channels>
__global__ void denoise_bilateral(const Pixel<F, Channels>* __restrict__ image,
                                  Pixel<F, Channels>* __restrict__ out, const Bilateral<F> filter) {
  i64 y = global_thread();
  const i64 index = y, x = split_off(y, filter.width);
  if (y >= filter.height) return;
  const int reach = (filter.window - 1) / 2;
  const Pixel<F, Channels> centre = image[index];
  Pixel<F, Channels> sums = {};
  F total = 0;
  for (int down = 0; down <= 2 * reach; ++down) {
    const i64 row = border_index(y + down - reach, filter.height, filter.border);
    for (int across = 0; across <= 2 * reach; ++across) {
      const i64 column = border_index(x + across - reach, filter.width, filter.border);
      Pixel<F, Channels> other;
      F squares = 0;
#pragma unroll
      for (int c = 0; c < Channels; ++c) {
        other[c] = (row | column) < 0 ? filter.constant : image[row * filter.width + column][c];
        squares += (centre[c] - other[c]) * (centre[c] - other[c]);
      }
      const int bin = clamp(convert<int>(sqrt(squares) * filter.bins_per_unit), 0, filter.bins - 1);
      const F weight = filter.by_place[down * filter.window + across] * filter.by_color[bin];
#pragma unroll
      for (int c = 0; c < Channels; ++c) sums[c] += other[c] * weight;
      total += weight;
    }
  }
#pragma unroll
  for (int c = 0; c < Channels; ++c) out[index][c] = sums[c] / total;
}

// Schraudolph's approximation of exp(-x), as in scikit-image, whose results depend on its errors.
__device__ __forceinline__ double rough_decay(double x) {
  return __longlong_as_double(i64(int(1512775.3951951856938 * -x) + 1072632447) << 32);
}

// Non-local means, on an image with a margin that holds every patch. A patch is a stack of slices
// along the first axis, so that the outputs of one thread can share the slices' distances.
template <int N>
struct Patches {
  Coordinates<N> shape, strides;  // of the result, and of the padded image in pixels
  i64 origin;
  const Coordinates<N + 1>* shifts;  // to a patch to compare with: by axis, then flat
  const i64* slice;                  // flat steps from a pixel to those of its patch's first slice
  const double *within_slice, *of_slice;  // weights
  i64 shift_count, slice_size, slices;
  double noise, scale;
};

constexpr int kPatchThreads = 128;
constexpr int kPatchRows = 8;
constexpr double kFarthestPatch = 5;

// The classic form weighs a patch's pixels, looks only inside the image, and gives up on a patch
// as soon as the slices so far are too unlike.
template <class F, int N, int Channels, bool IsClassic>
__global__ void __launch_bounds__(kPatchThreads)
    average_patches(const Pixel<double, Channels>* __restrict__ padded,
                    Pixel<F, Channels>* __restrict__ out, const Patches<N> patches, i64 threads) {
  if (global_thread() >= threads) return;
  Coordinates<N> position = unravel(global_thread(), patches.shape);
  position[0] *= kPatchRows;
  const Pixel<double, Channels>* own = padded + patches.origin;
  for (int axis = 0; axis < N; ++axis) own += position[axis] * patches.strides[axis];
  const int slices = int(patches.slices);

  double totals[kPatchRows] = {}, sums[kPatchRows][Channels] = {};
  for (i64 i = 0; i < patches.shift_count; ++i) {
    const Coordinates<N + 1> shift = patches.shifts[i];
    const auto is_inside = [&](int axis, int row) {
      return !IsClassic || u64(position[axis] + row + shift[axis]) < u64(patches.shape[axis]);
    };
    bool is_used = true;
    for (int axis = 1; axis < N; ++axis) is_used &= is_inside(axis, 0);
    if (!is_used) continue;

    double distances[kPatchRows] = {};
    for (int line = 0; line < kPatchRows + slices - 1; ++line) {
      double squares = 0;
      for (int j = 0; j < int(patches.slice_size); ++j) {
        const Pixel<double, Channels>* at = own + line * patches.strides[0] + patches.slice[j];
#pragma unroll
        for (int c = 0; c < Channels; ++c) {
          const double gap = at[0][c] - at[shift[N]][c];
          squares += (gap * gap - patches.noise) * (IsClassic ? patches.within_slice[j] : 1);
        }
      }
#pragma unroll
      for (int row = 0; row < kPatchRows; ++row) {
        if (u32(line - row) >= u32(slices)) continue;
        if (IsClassic && distances[row] > kFarthestPatch) distances[row] = infinity();
        distances[row] += squares * (IsClassic ? patches.of_slice[line - row] : 1);
      }
    }
#pragma unroll
    for (int row = 0; row < kPatchRows; ++row) {
      const double distance = max(distances[row], 0.0) * patches.scale;
      if (!is_inside(0, row) || distance > (IsClassic ? 700 : kFarthestPatch)) continue;
      const double weight = rough_decay(distance);
      totals[row] += weight;
#pragma unroll
      for (int c = 0; c < Channels; ++c) {
        sums[row][c] += weight * own[row * patches.strides[0] + shift[N]][c];
      }
    }
  }

#pragma unroll
  for (int row = 0; row < kPatchRows; ++row) {
    i64 index = position[0] + row;
    if (index >= patches.shape[0]) return;
    for (int axis = 1; axis < N; ++axis) index = index * patches.shape[axis] + position[axis];
#pragma unroll
    for (int c = 0; c < Channels; ++c) out[index][c] = F(sums[row][c] / totals[row]);
  }
}
