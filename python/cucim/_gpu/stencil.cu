// The stencil family: correlation with small weights. As in scipy.ndimage, a sample under a weight
// of zero is not looked at.

constexpr int kStencilThreads = 256;

// Within two units in the last place, at a third of the instructions.
__device__ __forceinline__ float quick_root(float x) { return x * rsqrt(clamp(x, 2e-38f, 3e38f)); }
__device__ __forceinline__ double quick_root(double x) { return sqrt(x); }

// Up to three small filters of one shape, over a volume. A thread makes `Rows` aligned runs of
// `Run` outputs, so that each sample it loads serves several of them. Bit i of a filter's entry in
// `Used` says that its weight i is not zero. Several filters give the scaled length of their
// vector.
template <class T, class F, int Depth, int Height, int Width, int Rows, int Run, bool HasConstant,
          u32... Used>
struct SmallStencil {
  static constexpr int kFilters = sizeof...(Used);
  F weights[kFilters][Depth][Height][Width];
  F constant, magnitude_scale;
  int depth, height, width;
  Border border;

  __device__ __forceinline__ void run(const T* __restrict__ image, F* __restrict__ out) const {
    constexpr u32 kUsed[] = {Used...};
    i64 z = global_thread();
    const int x = int(split_off(z, width / Run)) * Run;
    const int top = int(split_off(z, (height + Rows - 1) / Rows)) * Rows;
    if (z >= depth) return;

    int planes[Depth], rows[Rows + Height - 1], columns[Run + Width - 1];
    locate(int(z) - Depth / 2, depth, planes);
    locate(top - Height / 2, height, rows);
    locate(x - Width / 2, width, columns);
    const auto inside = [](int index) { return u32(HasConstant ? max(index, 0) : index); };

    F sums[Rows][Run][kFilters] = {};
#pragma unroll
    for (int i = 0; i < Depth * (Rows + Height - 1); ++i) {
      const int dz = i / (Rows + Height - 1), line = i % (Rows + Height - 1);
      const T* samples = image + u64(inside(planes[dz]) * height + inside(rows[line])) * u32(width);
      const Wide<T, Run> own = load_wide<Run>(samples + u32(x));
      F window[Run + Width - 1];
#pragma unroll
      for (int at = 0; at < Run + Width - 1; ++at) {
        const bool is_own = at >= Width / 2 && at < Width / 2 + Run;
        const F loaded = as_unit<F>(is_own ? own[at - Width / 2] : samples[inside(columns[at])]);
        window[at] = HasConstant && (planes[dz] | rows[line] | columns[at]) < 0 ? constant : loaded;
      }
#pragma unroll
      for (int j = 0; j < Width * Height * kFilters; ++j) {
        const int dx = j / (Height * kFilters), dy = j / kFilters % Height, f = j % kFilters;
        const bool used = kUsed[f] >> ((dz * Height + dy) * Width + dx) & 1;
        if (!used || line < dy || line - dy >= Rows) continue;
#pragma unroll
        for (int at = 0; at < Run; ++at)
          sums[line - dy][at][f] += weights[f][dz][dy][dx] * window[at + dx];
      }
    }

    F* target = out + (z * height + top) * width + x;
#pragma unroll
    for (int row = 0; row < Rows; ++row, target += width) {
      Wide<F, Run> results;
#pragma unroll
      for (int at = 0; at < Run; ++at) results[at] = response(sums[row][at]);
      if (top + row < height) store_wide<Run>(target, results);
    }
  }

  __device__ __forceinline__ F response(const F (&sums)[kFilters]) const {
    F squares = 0;
#pragma unroll
    for (int f = 0; f < kFilters; ++f) squares += sums[f] * sums[f];
    return kFilters == 1 ? sums[0] : quick_root(squares) * magnitude_scale;
  }

  template <int N>
  __device__ __forceinline__ void locate(int first, int size, int (&indices)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) indices[i] = first + i;
    if (first >= 0 && first + N <= size) return;
#pragma unroll
    for (int i = 0; i < N; ++i) indices[i] = border_index(first + i, size, border);
  }
};

template <class T, class F, class Stencil>
__global__ void __launch_bounds__(kStencilThreads)
    correlate_small(const T* __restrict__ image, F* __restrict__ out, const Stencil stencil) {
  stencil.run(image, out);
}
