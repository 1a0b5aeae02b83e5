// Colour jitter with the roundings of Pillow's ImageEnhance. Compiled with unfused arithmetic.

#include "pointwise.cuh"

using Rgb = Pixel<int, 3>;
using PlanarBytes = Operand<u8, 3, true>;
constexpr int kJitterRun = 4;
constexpr int kImagesPerLaunch = 32;

enum class Adjustment : int { none, brightness, contrast, saturation, hue };

struct JitterStep {
  Adjustment adjustment;
  float amount;
};

// An argument of the kernel, which is quicker than an upload.
using JitterPlans = Pixel<Pixel<JitterStep, 4>, kImagesPerLaunch>;

__device__ __forceinline__ int luma(Rgb rgb) {
  return (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
}

__device__ __forceinline__ Rgb away_from_grey(Rgb rgb, int grey, float factor) {
  return each(rgb, [&](int value) {
    return int(fmin(fmax(float(grey) + factor * float(value - grey), 0.0f), 255.0f));
  });
}

// Goes through HSV of 8 bits a channel, in which a full turn is 255 steps.
__device__ __forceinline__ Rgb turn_hue(Rgb rgb, int steps) {
  const int r = rgb[0], g = rgb[1], b = rgb[2];
  const int value = max(r, max(g, b)), chroma = value - min(r, min(g, b));
  if (chroma == 0) return rgb;
  const int sector = r == value ? 0 : g == value ? 2 : 4;
  const int ahead = r == value ? g : g == value ? b : r, behind = r + g + b - value - ahead;
  const float sixths = float(sector + double(float(value - behind) / float(chroma)) -
                             double(float(value - ahead) / float(chroma)));
  const float turns = float(sixths * (1.0 / 6) + (sixths < 0 ? 1 : 0));
  const int hue = (int(turns * 255.0) + steps) & 255;
  const int saturation = int(float(chroma) / float(value) * 255.0);

  // A primary is full within one sixth of a turn of its own hue, and gone after two.
  return each(Rgb{{0, 2 * 255, 4 * 255}}, [&](int primary) {
    const int away = abs(6 * hue - primary);
    const int loss = saturation * clamp(min(away, 6 * 255 - away) - 255, 0, 255);
    return int(u32(value * (255 * 255 - loss) + 255 * 255 / 2) / u32(255 * 255));
  });
}

// Each image has four steps. Contrast needs the mean grey of the image as it is by then: a first
// launch stops there and adds that up, and a second one `resumes` in place.
__global__ void __launch_bounds__(kPointwiseThreads)
    jitter(u8* images, u8* out, i64 pixels, bool aligned, u32 blocks_per_image, i64 first_image,
           const JitterPlans plans, u64* grey_sums, bool resumes) {
  const u32 plan = block_index() / blocks_per_image;
  const i64 image = first_image + plan, block_pixels = kPointwiseThreads * kJitterRun;
  const i64 start = block_index() % blocks_per_image * block_pixels + threadIdx.x * kJitterRun;
  const int mean_grey = resumes ? int(double(grey_sums[image]) / double(pixels) + 0.5) : 0;
  int pause = 0;
  while (pause < 4 && plans[plan][pause].adjustment != Adjustment::contrast) ++pause;
  if (resumes && pause == 4) return;
  u32 grey_sum = 0;
#pragma unroll 1
  for (i64 first = start; first < pixels; first += blocks_per_image * block_pixels) {
    const int count = int(least(pixels - first, i64(kJitterRun)));
    const Span span = {0, count, aligned};
    const i64 offset = image * 3 * pixels + first;
    auto samples = PlanarBytes::load<kJitterRun>({(resumes ? out : images) + offset, pixels}, span);
    Rgb colors[kJitterRun];
#pragma unroll
    for (int i = 0; i < kJitterRun; ++i) colors[i] = AsReal<int>()(samples.pixel(i));
#pragma unroll 1
    for (int place = resumes ? pause : 0; place < (resumes ? 4 : pause); ++place) {
      const auto [adjustment, amount] = plans[plan][place];
      if (adjustment == Adjustment::none) continue;
#pragma unroll
      for (Rgb& color : colors) {
        const int grey = adjustment == Adjustment::saturation ? luma(color)
                         : adjustment == Adjustment::contrast ? mean_grey
                                                              : 0;
        color = adjustment == Adjustment::hue ? turn_hue(color, int(amount))
                                              : away_from_grey(color, grey, amount);
      }
    }
#pragma unroll
    for (int i = 0; i < kJitterRun; ++i) {
      if (i < count) grey_sum += luma(colors[i]);
#pragma unroll
      for (int c = 0; c < 3; ++c) samples.at(i, c) = u8(colors[i][c]);
    }
    PlanarBytes::store<kJitterRun>({out + offset, pixels}, span, samples);
  }
  if (resumes || pause == 4) return;
  const u32 total = block_prefix_sum<kPointwiseThreads>(grey_sum).total;
  if (threadIdx.x == 0) atomicAdd(grey_sums + image, u64(total));
}
