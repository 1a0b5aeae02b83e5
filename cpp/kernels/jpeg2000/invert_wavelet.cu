// Third stage of JPEG 2000 decoding: one thread block inverts the wavelet of one component, in
// place (T.800, annex F). A thread takes a whole row or column, and lifts it in one sweep.

#include "jpeg2000/abi.cuh"

struct Wavelet53 {
  using Value = int;
  static constexpr int kSteps = 2;

  static __device__ int from_bits(i32 bits, bool) { return bits; }
  static __device__ i32 to_bits(int value) { return value; }
  static __device__ i32 lone_high_sample(i32 bits) { return bits / 2; }
  static __device__ int lift(int step, int value, int neighbours) {
    return step == 0 ? value - ((neighbours + 2) >> 2) : value + (neighbours >> 1);
  }
};

// Every product is rounded before it is summed, as OpenJPEG's are. High bands come at half the
// standard's scale, and their gain is OpenJPEG's too, which is 13318 / 8192 and not quite 2 / K.
struct Wavelet97 {
  using Value = float;
  static constexpr int kSteps = 4;

  static __device__ float from_bits(i32 bits, bool is_high) {
    return unfused_product(__int_as_float(bits), is_high ? 13318.0f / 8192 : 1.230174105f);
  }
  static __device__ i32 to_bits(float value) { return __float_as_int(value); }
  static __device__ i32 lone_high_sample(i32 bits) { return bits; }
  static __device__ float lift(int step, float value, float neighbours) {
    const float weights[kSteps] = {0.443506852f, 0.882911075f, -0.052980118f, -1.586134342f};
    return value - unfused_product(neighbours, weights[step]);
  }
};

// A thread's time goes in waiting for memory, and this many loads wait side by side.
constexpr int kLoadedTogether = 8;

// Each lifting step runs one sample behind the one before it. Both ends are mirrors.
template <class Wavelet>
__device__ __forceinline__ void invert_line(i32* line, int stride, int start, int length) {
  using Value = typename Wavelet::Value;
  constexpr int kSteps = Wavelet::kSteps;
  if (length == 1) {
    if (start % 2) *line = Wavelet::lone_high_sample(*line);
    return;
  }
  const auto is_inside = [length](int at) { return u32(at) < u32(length); };
  Value recent[kSteps + 2] = {};  // from the high sample after `low` backwards
  const auto take_pair = [&](int low, const i32* pair) {
#pragma unroll
    for (int i = kSteps + 1; i >= 2; --i) recent[i] = recent[i - 2];
    recent[1] = Wavelet::from_bits(pair[0], false);
    recent[0] = Wavelet::from_bits(pair[1], true);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Value before = low - step == 0 ? recent[step] : recent[step + 2];
      const Value after = low - step == length - 1 ? recent[step + 2] : recent[step];
      recent[step + 1] = Wavelet::lift(step, recent[step + 1], before + after);
    }
#pragma unroll
    for (int i = kSteps - 1; i <= kSteps; ++i) {
      if (is_inside(low + 1 - i)) line[(low + 1 - i) * stride] = Wavelet::to_bits(recent[i]);
    }
  };
  for (int first = -(start % 2); first - kSteps < length - 1; first += kLoadedTogether) {
    i32 loaded[kLoadedTogether];
#pragma unroll
    for (int i = 0; i < kLoadedTogether; ++i) {
      loaded[i] = is_inside(first + i) ? line[(first + i) * stride] : 0;
    }
#pragma unroll
    for (int i = 0; i < kLoadedTogether; i += 2) take_pair(first + i, loaded + i);
  }
}

template <class Wavelet>
__device__ void invert_level(const WaveletWindow window) {
  const auto [corner, column_step, row_step] = window.samples;
  for (int y = threadIdx.x; y < window.height; y += kWaveletThreads) {
    invert_line<Wavelet>(corner + y * row_step, column_step, window.left, window.width);
  }
  __syncthreads();
  for (int x = threadIdx.x; x < window.width; x += kWaveletThreads) {
    invert_line<Wavelet>(corner + x * column_step, row_step, window.top, window.height);
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(kWaveletThreads)
    invert_wavelet(const WaveletJob* jobs, const WaveletWindow* windows) {
  const WaveletJob job = jobs[blockIdx.x];
  for (int i = job.first_window; i < job.first_window + job.window_count; ++i) {
    job.is_reversible ? invert_level<Wavelet53>(windows[i]) : invert_level<Wavelet97>(windows[i]);
  }
}
