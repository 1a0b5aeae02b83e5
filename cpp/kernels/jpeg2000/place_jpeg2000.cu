// Last stage of JPEG 2000 decoding: inverts the colour transform (T.800, annex G), and writes the
// rectangles into the result. Subsampled components are repeated, as they are on the CPU.

#include "common/placing.cuh"
#include "jpeg2000/abi.cuh"

__device__ __forceinline__ void invert_reversible_transform(int* values) {
  const int green = values[0] - ((values[1] + values[2]) >> 2);
  values[0] = values[2] + green;
  values[2] = values[1] + green;
  values[1] = green;
}

__device__ __forceinline__ void invert_irreversible_transform(int* bits) {
  const float luma = __int_as_float(bits[0]), cb = __int_as_float(bits[1]),
              cr = __int_as_float(bits[2]);
  bits[0] = __float_as_int(luma + unfused_product(cr, 1.402f));
  bits[1] = __float_as_int(luma - unfused_product(cb, 0.34413f) - unfused_product(cr, 0.71414f));
  bits[2] = __float_as_int(luma + unfused_product(cb, 1.772f));
}

// 16 bits for each component, the first lowest.
__device__ __forceinline__ u64 pixel_at(const Jpeg2000Picture& picture, int x, int y) {
  int values[kJpeg2000Components] = {};
#pragma unroll
  for (int i = 0; i < kJpeg2000Components; ++i) {
    if (i >= picture.component_count) break;
    const Jpeg2000Component& part = picture.components[i];
    values[i] = part.samples[min(y >> part.y_shift, part.height - 1) * part.width +
                             min(x >> part.x_shift, part.width - 1)];
  }
  if (picture.has_colour_transform) {
    picture.is_reversible ? invert_reversible_transform(values)
                          : invert_irreversible_transform(values);
  }
  const int half = 1 << (picture.precision - 1);
#pragma unroll
  for (int i = 0; i < kJpeg2000Components; ++i) {
    values[i] = picture.is_reversible
                    ? min(max(values[i], -half), half - 1)
                    : int(rintf(fminf(fmaxf(__int_as_float(values[i]), -half), half - 1)));
    values[i] = u16(picture.is_signed ? values[i] : values[i] + half);
  }
  if (picture.is_ycbcr) {
    const u32 colour = rgb_from_ycbcr(u8(values[0]), u8(values[1]), u8(values[2]));
    values[0] = u8(colour), values[1] = u8(colour >> 8), values[2] = u8(colour >> 16);
  }
  return u64(values[0]) | u64(values[1]) << 16 | u64(values[2]) << 32 | u64(values[3]) << 48;
}

extern "C" __global__ void __launch_bounds__(kPlaceBlockWidth* kPlaceBlockHeight)
    place_jpeg2000(const Jpeg2000Placement* placements, Layout layout) {
  const Jpeg2000Placement placement = placements[blockIdx.x];
  if (int(blockIdx.y) * kPlaceRowsPerBlock >= placement.height) return;
  const Jpeg2000Picture picture = *placement.picture;
  for_each_pixel(placement.width, placement.height, [&](u32 x, u32 y) {
    const u64 samples = pixel_at(picture, placement.x + x, placement.y + y);
    u8* const pixel = placement.target + y * placement.row_bytes + i64(x) * layout.pixel_bytes;
    for (int i = 0; i < layout.route_count; ++i) {
      const Route route = layout.routes[i];
      const u16 sample = route.sample == kOpaqueSample ? 0xFFFF : u16(samples >> 16 * route.sample);
      pixel[route.channel * layout.sample_bytes] = u8(sample);
      if (layout.sample_bytes == 2) pixel[route.channel * 2 + 1] = u8(sample >> 8);
    }
  });
}
