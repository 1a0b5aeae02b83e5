// What of a JPEG 2000 stream has to be decoded for some of its pixels. It is plain data.
#pragma once

#include "codec/jpeg2000_packets.h"
#include "gpu/kernel_abi.h"

namespace cucim::jpeg2000 {

struct NeededBlock {
  CodeBlock block;
  std::size_t first_byte;  // in Work::bytes
  int lowest_plane;        // of those that its passes reach
};

// The needed part of each resolution of one component in one of the stream's tiles, lowest first.
struct Pyramid {
  int component;
  std::vector<Rect> windows;
};

struct Work {
  std::vector<NeededBlock> blocks;
  std::vector<Pyramid> pyramids;
  std::vector<std::uint8_t> bytes;  // each block's layers, joined
};

// Their shape, with no memory yet.
inline abi::BitPlanes bit_planes_of(const CodeBlock& block) {
  return {nullptr, abi::u16(block.area.width), abi::u16(block.area.height), abi::u8(block.passes)};
}

// Throws Unsupported or ReadError.
Work find_work(const Header& header, Rect needed_pixels);

}  // namespace cucim::jpeg2000
