// From pixels to quantised coefficients. The rounding is libjpeg's throughout, so that a tile has
// the same bytes whichever device wrote it.
#pragma once

#include "jpeg/encoding_abi.cuh"

constexpr int kFractionBits = 13, kCarriedBits = 2;

// Each thread's block, interleaved with those of the other threads.
class OwnBlock {
 public:
  __device__ OwnBlock() {
    __shared__ i16 blocks[64][kEncodeJpegThreads];
    first_ = &blocks[0][threadIdx.x];
  }
  __device__ i16& operator[](int place) const { return first_[place * kEncodeJpegThreads]; }

 private:
  i16* first_;
};

// One component of a tile, as samples from -128 to 127. The last ones go on beyond its edges.
class ComponentSamples {
 public:
  __device__ ComponentSamples(const JpegRecipe& recipe, const JpegScan& scan, int component)
      : pixels_(scan.pixels),
        row_bytes_(recipe.row_bytes),
        pixel_bytes_(recipe.pixel_bytes),
        last_x_(scan.valid_width - 1),
        last_y_(scan.valid_height - 1),
        last_pair_((recipe.height - 1) / 2),
        is_grey_(recipe.component_count == 1),
        is_halved_(component > 0 && recipe.luma_side == 2),
        // Full-range BT.601 in 16 fractional bits.
        red_(component == 0   ? 19595
             : component == 1 ? -11059
                              : 32768),
        green_(component == 0   ? 38470
               : component == 1 ? -21709
                                : -27439),
        blue_(component == 0   ? 7471
              : component == 1 ? 32768
                               : -5329),
        offset_(component == 0 ? 32768 - (128 << 16) : 32767) {}

  // Neighbouring means round in opposite directions, so that the picture gains no tint.
  __device__ int at(int x, int y) const {
    if (!is_halved_) return of_pixel(x, y);
    const int left = 2 * x, top = 2 * min(y, last_pair_);
    return (of_pixel(left, top) + of_pixel(left + 1, top) + of_pixel(left, top + 1) +
            of_pixel(left + 1, top + 1) + 1 + x % 2) >>
           2;
  }

 private:
  __device__ int of_pixel(int x, int y) const {
    const u8* const pixel = pixels_ + min(y, last_y_) * row_bytes_ + min(x, last_x_) * pixel_bytes_;
    if (is_grey_) return __ldg(pixel) - 128;
    return (red_ * __ldg(pixel) + green_ * __ldg(pixel + 1) + blue_ * __ldg(pixel + 2) + offset_) >>
           16;
  }

  const u8* pixels_;
  i64 row_bytes_;
  int pixel_bytes_, last_x_, last_y_, last_pair_;
  bool is_grey_, is_halved_;
  int red_, green_, blue_, offset_;
};

// The DCT of Loeffler, Ligtenberg and Moschytz on eight values, in place.
template <int Shift>
__device__ __forceinline__ void forward_dct(int (&values)[8]) {
  int sums[4], differences[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    sums[i] = values[i] + values[7 - i];
    differences[i] = values[i] - values[7 - i];
  }
  const int outer = sums[0] - sums[3], inner = sums[1] - sums[2], rotated = (outer + inner) * 4433;
  values[0] = (sums[0] + sums[3] + sums[1] + sums[2]) * (1 << kFractionBits);
  values[4] = (sums[0] + sums[3] - sums[1] - sums[2]) * (1 << kFractionBits);
  values[2] = rotated + outer * 6270;
  values[6] = rotated - inner * 15137;

  const auto [a, b, c, d] = differences;
  const int all_odd = (a + b + c + d) * 9633;
  const int from_a_d = (a + d) * -7373, from_b_c = (b + c) * -20995;
  const int from_b_d = all_odd - (b + d) * 16069, from_a_c = all_odd - (a + c) * 3196;
  values[1] = a * 12299 + from_a_d + from_a_c;
  values[3] = b * 25172 + from_b_c + from_b_d;
  values[5] = c * 16819 + from_b_c + from_a_c;
  values[7] = d * 2446 + from_a_d + from_b_d;
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = (values[i] + (1 << (Shift - 1))) >> Shift;
}

// The transform leaves eight times the coefficient. Halves round away from zero.
__device__ __forceinline__ int quantised(int value, u32 quantiser) {
  const int magnitude = (abs(value) + 4 * quantiser) / 8 / quantiser;
  return value < 0 ? -magnitude : magnitude;
}

__device__ __forceinline__ void transform_block(const ComponentSamples& samples, int left, int top,
                                                const u16* quantisers, OwnBlock block) {
  int values[8];
#pragma unroll 1
  for (int y = 0; y < 8; ++y) {
#pragma unroll
    for (int x = 0; x < 8; ++x) values[x] = samples.at(left + x, top + y);
    forward_dct<kFractionBits - kCarriedBits>(values);
#pragma unroll
    for (int x = 0; x < 8; ++x) block[8 * y + x] = i16(values[x]);
  }
#pragma unroll 1
  for (int x = 0; x < 8; ++x) {
#pragma unroll
    for (int y = 0; y < 8; ++y) values[y] = block[8 * y + x];
    forward_dct<kFractionBits + kCarriedBits>(values);
#pragma unroll
    for (int y = 0; y < 8; ++y) block[8 * y + x] = i16(quantised(values[y], quantisers[8 * y + x]));
  }
}
