// What of a JPEG 2000 stream has to be decoded for some of its pixels. It is plain data.
#pragma once

#include "codec/jpeg2000_packets.h"
#include "gpu/kernel_abi.h"

namespace cucim::jpeg2000 {

// All that a stream says besides its code blocks' bytes. It is kept for each preloaded tile.
struct Outline {
  struct Block {
    std::uint32_t byte_count;
    std::uint8_t passes, lowest_plane;  // the lowest of the bit planes that the passes reach
  };

  Header header;              // which points into no stream
  std::vector<Block> blocks;  // in the order of the layouts of the stream's tiles
};

struct NeededBlock {
  CodeBlock block;
  std::size_t first_byte;  // among the joined bytes
  int lowest_plane;
};

// The needed part of each resolution of one component in one of the stream's tiles, lowest first.
struct Pyramid {
  int component;
  std::vector<Rect> windows;
};

struct Work {
  std::vector<NeededBlock> blocks;
  std::vector<Pyramid> pyramids;
};

// Their shape, with no memory yet.
inline abi::BitPlanes bit_planes_of(const CodeBlock& block) {
  return {nullptr, abi::u16(block.area.width), abi::u16(block.area.height), abi::u8(block.passes)};
}

// `joined` gets the bytes of each block in turn, with its layers joined. Throws Unsupported or
// ReadError.
Outline read_outline(Header header, std::vector<std::uint8_t>& joined);

// Throws Unsupported.
Work find_work(const Outline& outline, Rect needed_pixels);

}  // namespace cucim::jpeg2000
