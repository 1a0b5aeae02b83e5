// Last stage of JPEG decoding: upsamples the chroma, converts to RGB and writes the rectangles
// into the result. The rounding is libjpeg's throughout.

#include "common/placing.cuh"
#include "jpeg/abi.cuh"

__device__ __forceinline__ int sample_at(const JpegPlane& plane, u32 x, u32 y) {
  return plane.samples[(y - plane.top) * plane.pitch + (x - plane.left)];
}

// The chroma sample that is second nearest to a pixel, along an axis that is subsampled.
__device__ __forceinline__ u32 far_neighbour(u32 pixel, u32 pixel_count) {
  return min(pixel % 2 ? pixel + 1 : max(pixel, 1u) - 1, pixel_count - 1) / 2;
}

// A triangle filter: three parts of the nearest sample to one of the next. Neighbouring pixels
// round in opposite directions, so that the picture gains no tint.
template <int Across, int Down>
__device__ __forceinline__ int chroma_at(const JpegPicture& picture, const JpegPlane& plane, int x,
                                         int y) {
  // libjpeg does not filter rows of one or two samples.
  if (Across * Down == 1 || (Across == 2 && picture.width <= 4)) {
    return sample_at(plane, x / Across, y / Down);
  }
  const auto column = [&](u32 at) {
    if (Down == 1) return sample_at(plane, at, y);
    return 3 * sample_at(plane, at, y / 2) + sample_at(plane, at, far_neighbour(y, picture.height));
  };
  if (Across == 1) return (column(x) + 1 + y % 2) >> 2;
  const int sum = 3 * column(x / 2) + column(far_neighbour(x, picture.width));
  return Down == 1 ? (sum + 1 + int(x % 2)) >> 2 : (sum + 8 - int(x % 2)) >> 4;
}

template <int Across, int Down>
__device__ __forceinline__ u32 colour_at(const JpegPicture& picture, u32 x, u32 y) {
  const int first = sample_at(picture.planes[0], x, y);
  if (picture.component_count == 1) return first;
  const int second = chroma_at<Across, Down>(picture, picture.planes[1], x, y);
  const int third = chroma_at<Across, Down>(picture, picture.planes[2], x, y);
  return picture.is_ycbcr ? rgb_from_ycbcr(first, second, third)
                          : first | second << 8 | third << 16;
}

template <int Across, int Down>
__device__ void place(const JpegPlacement& placement, const JpegPicture& picture,
                      const Layout& layout) {
  for_each_pixel(placement.width, placement.height, [&](u32 x, u32 y) {
    const u32 colour = colour_at<Across, Down>(picture, placement.x + x, placement.y + y);
    u8* const pixel = placement.target + y * layout.row_bytes + i64(x) * layout.pixel_bytes;
    if (layout.is_rgb_in_order) {
      pixel[0] = u8(colour), pixel[1] = u8(colour >> 8), pixel[2] = u8(colour >> 16);
      return;
    }
    for (int i = 0; i < layout.route_count; ++i) {
      const Route route = layout.routes[i];
      pixel[route.channel] = route.sample == kOpaqueSample ? 0xFF : u8(colour >> 8 * route.sample);
    }
  });
}

extern "C" __global__ void __launch_bounds__(kPlaceBlockWidth* kPlaceBlockHeight)
    place_jpeg(const JpegPlacement* placements, Layout layout) {
  const JpegPlacement placement = placements[blockIdx.x];
  if (int(blockIdx.y) * kPlaceRowsPerBlock >= placement.height) return;
  const JpegPicture picture = *placement.picture;
  if (picture.luma_across == 1 && picture.luma_down == 1)
    return place<1, 1>(placement, picture, layout);
  if (picture.luma_across == 1) return place<1, 2>(placement, picture, layout);
  if (picture.luma_down == 1) return place<2, 1>(placement, picture, layout);
  place<2, 2>(placement, picture, layout);
}
