// Where decoded pixels go. The host compiles this file too.
#pragma once

// One sample of a decoded pixel, and the channel of the result that it goes to.
struct Route {
  u16 sample, channel;
};
constexpr u16 kOpaqueSample = 0xFFFF;

// How the result is laid out. It is the same for every rectangle of a launch.
struct Layout {
  i64 row_bytes;
  const Route* routes;
  i32 route_count, pixel_bytes, sample_bytes;
  i32 is_rgb_in_order;  // the routes send three samples to the same three channels
};

constexpr int kPlaceBlockWidth = 64, kPlaceBlockHeight = 4;
constexpr int kPlaceRowsPerBlock = 32;

// A rectangle of pixels that the CPU decoded or, with no source, of fill.
struct SamplePlacement {
  u8* target;
  const u8* source;
  i64 source_row_bytes;
  i32 source_pixel_bytes, width, height;
};
