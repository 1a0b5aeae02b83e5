// What a pyramid needs for each pixel. With these, its pixels need never leave the GPU.
#pragma once

#include <functional>

#include "cucim/plan/pixels.h"

namespace cucim {

constexpr std::int64_t kMostEncodedPixels = 2048 * 2048;  // in a tile; this bounds scratch memory

// Gives memory for the tiles from `first` on, which have those sizes. Any thread may call it.
using RoomForTiles =
    std::function<std::vector<MutableBytes>(std::size_t first, std::span<const std::size_t> sizes)>;

// Encodes pixels on a GPU as libjpeg would, with the size, sampling and tables of `model`. That is
// a baseline JPEG, grey or YCbCr at 4:4:4 or 4:2:0, with a code for every symbol. Each image is cut
// into tiles row by row, and its last pixels are repeated to fill them. Channels beyond the
// model's are ignored. Throws std::invalid_argument for other models or pixels.
void encode_jpeg(const Pixels& pixels, Bytes model, const RoomForTiles& room_for);

// Writes the means of 2 by 2 pixels into `target` from row `top` on, as far as they reach in it.
// Both are one image of 8-bit samples on the same GPU.
void halve(const Pixels& source, const Pixels& target, std::int64_t top);

// The same on the host, for one row of the target and the two rows that it is made of.
void halve_row(const std::uint8_t* upper, const std::uint8_t* lower, int channels,
               MutableBytes target);

}  // namespace cucim
