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

// Decoded pixels, and the bytes from one of their rows, pixels and samples to the next.
struct SampleSource {
  const u8* corner;
  i64 row_bytes;
  i32 pixel_bytes, sample_bytes;
};

// A rectangle of decoded pixels or, with no corner in its source, of fill.
struct SamplePlacement {
  u8* target;
  i64 target_row_bytes;
  SampleSource source;
  i32 width, height;
};
