// Pieces that lie between pixels, laid over each other. The arithmetic is in integers, so that the
// CPU and the GPU give the same pixels. It rounds where OpenSlide's does, whose pixels they should
// be.
#pragma once

constexpr int kCutBits = 7, kShowBits = 12;  // of the fractions at which a piece is cut, and shown
constexpr u32 kFullCover = 255;
constexpr int kBlendChannels = 4;  // at once

// Along one axis, in the block's pixels.
struct BlendAxis {
  i32 at, length, stored_length;
  u16 from, to;
};

struct BlendPiece {
  BlendAxis across, down;
  i32 layer;
};

// `source` has an image for each layer, with a margin of one pixel around the block.
struct BlendBlock {
  const u8* source;
  u8* target;
  i32 first_piece, piece_count;  // from the top down
  i32 width, height;
  i32 left, top, right, bottom;  // of the part that lies on the canvas
};

struct BlendLayout {
  i64 source_row_bytes, source_image_bytes, target_row_bytes;
  i32 channels;
  u32 fill;
};

// What one pixel of the result takes, along one axis: the pixel of the piece before it and the one
// at it, each of which is cut from two stored ones.
struct BlendTaps {
  u32 shown[2], cut[2][2];

  __device__ BlendTaps(const BlendAxis& axis, int at) {
    for (int i = 0; i < 2; ++i) {
      const u32 own = at - axis.at - 1 + i, stored = axis.stored_length;
      shown[i] = own >= u32(axis.length) ? 0 : i ? (1u << kShowBits) - axis.to : axis.to;
      cut[i][0] = own < stored ? (1u << kCutBits) - axis.from : 0;
      cut[i][1] = own + 1 < stored ? axis.from : 0;
    }
  }

  __device__ bool empty() const { return shown[0] + shown[1] == 0; }
};

// One pixel of the result. Each piece fills what those above it have left uncovered.
struct BlendedPixel {
  u32 cover = 0, values[kBlendChannels] = {};

  // `corner` is the first channel of the stored pixel above and to the left.
  __device__ void add(const BlendTaps& across, const BlendTaps& down, const u8* corner,
                      const BlendLayout& layout, int channels) {
    if (cover == kFullCover) return;
    u32 share = 0, sums[kBlendChannels] = {};
    for (int tap = 0; tap < 4; ++tap) {
      const int x = tap % 2, y = tap / 2;
      const u32 weight = across.shown[x] * down.shown[y];
      if (weight == 0) continue;
      u32 cut_share = 0, cut_sums[kBlendChannels] = {};
      for (int inner = 0; inner < 4; ++inner) {
        const u32 cut = across.cut[x][inner % 2] * down.cut[y][inner / 2];
        if (cut == 0) continue;
        const u8* const stored =
            corner + (y + inner / 2) * layout.source_row_bytes + (x + inner % 2) * layout.channels;
        cut_share += cut * kFullCover;
        for (int i = 0; i < kBlendChannels; ++i) cut_sums[i] += i < channels ? cut * stored[i] : 0;
      }
      share += weight * (cut_share >> 2 * kCutBits);
      for (int i = 0; i < kBlendChannels; ++i) sums[i] += weight * (cut_sums[i] >> 2 * kCutBits);
    }
    const u32 room = (kFullCover - cover) << 2 * kShowBits;
    for (int i = 0; i < kBlendChannels; ++i)
      values[i] = plus(values[i], share <= room ? sums[i] : u32(u64(sums[i]) * room / share));
    cover = plus(cover, share <= room ? share : room);
  }

  __device__ void write(u8* pixel, u32 fill, int channels) const {
    const u32 background = ((kFullCover - cover) * fill + kFullCover / 2) / kFullCover;
    for (int i = 0; i < kBlendChannels; ++i) {
      if (i < channels) pixel[i] = u8(values[i] + background);
    }
  }

  // Of a byte, and a byte times a weight. The range is cut into 256 equal steps.
  static __device__ u32 plus(u32 byte, u32 weighted) {
    const u32 sum = ((byte << 16) + (weighted >> (2 * kShowBits - 16))) / 255 >> 8;
    return sum < 255 ? sum : 255;
  }
};
