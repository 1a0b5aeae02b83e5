#include "read/picture_shrinking.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <vector>

namespace cucim {
namespace {

// The pixels are Pillow's because weights have this many bits, and each pass rounds to bytes.
constexpr int kFractionBits = 22;
constexpr std::int64_t kRowsInBand = 16, kBytesInBand = 4 * kRowsInBand;

// The source pixels under one pixel of the result.
struct Window {
  std::int64_t first;
  std::vector<std::int32_t> weights;
};

std::vector<Window> lanczos_windows(std::int64_t length, std::int64_t count) {
  const auto sinc = [](double x) {
    return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
  };
  const double step = double(float(length)) / count, reach = 3 * step;
  std::vector<Window> windows(count);
  std::vector<double> exact;
  for (double place = 0.5; auto& [first, weights] : windows) {
    const double centre = step * place++;
    first = std::max<std::int64_t>(0, std::llround(centre - reach));
    exact.resize(std::min<std::int64_t>(length, std::llround(centre + reach)) - first);
    for (double at = first + 0.5; double& weight : exact) {
      const double distance = (at++ - centre) / step;
      weight = sinc(distance) * sinc(distance / 3);
    }
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    weights.resize(exact.size());
    std::ranges::transform(exact, weights.begin(), [&](double weight) {
      return std::int32_t(std::lround(weight / total * (1 << kFractionBits)));
    });
  }
  return windows;
}

// Weighs runs of kBytesInBand bytes that lie `stride` apart.
[[gnu::always_inline]] inline void weigh_runs(const std::uint8_t* runs, std::size_t stride,
                                              const Window& window, std::uint8_t* out) {
  std::int32_t sums[kBytesInBand];
  std::ranges::fill(sums, 1 << (kFractionBits - 1));
  runs += window.first * stride;
  for (const std::int32_t weight : window.weights) {
    for (int i = 0; i < kBytesInBand; ++i) sums[i] += weight * runs[i];
    runs += stride;
  }
  for (int i = 0; i < kBytesInBand; ++i)
    out[i] = std::uint8_t(std::clamp(sums[i] >> kFractionBits, 0, 255));
}

// Plain x86-64 has no vector product of 32 bits.
#ifdef __x86_64__
[[gnu::target("avx2")]] void weigh_runs_with_avx2(const std::uint8_t* runs, std::size_t stride,
                                                  const Window& window, std::uint8_t* out) {
  weigh_runs(runs, stride, window, out);
}
#endif

auto* quickest_weighing() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return weigh_runs_with_avx2;
#endif
  return weigh_runs;
}

}  // namespace

void shrink_as_pillow(Bytes picture, Size size, MutableBytes out, Size out_size) {
  const std::vector<Window> across = lanczos_windows(size.width, out_size.width),
                            down = lanczos_windows(size.height, out_size.height);
  const std::int64_t row_bytes = 4 * out_size.width, stride = round_up(row_bytes, kBytesInBand);
  std::vector<std::uint8_t> narrow(size.height * stride), columns(size.width * kBytesInBand);
  std::uint8_t run[kBytesInBand];
  const auto weigh = quickest_weighing();

  // A band of rows is turned on its side, so that both passes weigh runs of bytes.
  for (std::int64_t top = 0; top < size.height; top += kRowsInBand) {
    const std::int64_t rows = std::min(kRowsInBand, size.height - top);
    for (std::int64_t y = 0; y < rows; ++y) {
      const std::uint8_t* const row = &picture[4 * (top + y) * size.width];
      std::uint8_t* const turned = &columns[4 * y];
      for (std::int64_t x = 0; x < size.width; ++x)
        std::memcpy(turned + x * kBytesInBand, row + 4 * x, 4);
    }
    for (std::uint8_t* column = &narrow[top * stride]; const Window& window : across) {
      weigh(columns.data(), kBytesInBand, window, run);
      for (std::int64_t y = 0; y < rows; ++y) std::memcpy(column + y * stride, &run[4 * y], 4);
      column += 4;
    }
  }
  for (std::int64_t y = 0; y < out_size.height; ++y) {
    for (std::int64_t at = 0; at < row_bytes; at += kBytesInBand) {
      weigh(&narrow[at], stride, down[y], run);
      std::copy_n(run, std::min(kBytesInBand, row_bytes - at), &out[y * row_bytes + at]);
    }
  }
}

}  // namespace cucim
