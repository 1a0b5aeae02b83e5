// What the headers of a lossless stream say: its pieces, and how to check and unshuffle them.
#pragma once

#include <vector>

#include "cucim/codec/codecs.h"
#include "cucim/error.h"
#include "gpu/kernel_abi.h"

namespace cucim::lossless {

enum class Method { copy, lzw, deflate, lz4, zstd };
constexpr int kMethodCount = 5;

// How many bytes something may expand to.
struct SizeRange {
  std::size_t least, most;

  // For a stream that states its size. Throws ReadError if that is outside the range.
  SizeRange narrowed_to(std::uint64_t size) const;
};

struct ZstdPlan {
  std::vector<abi::ZstdBlock> blocks;
  std::size_t most_block_bytes = 0, literal_count = 0, sequence_count = 0;
};

// It holds offsets and no addresses, so that it can stay with its stream in the device's cache.
struct PiecePlan {
  Method method;
  std::size_t source_offset, source_bytes, target_offset;
  SizeRange size;
  abi::Checksum checksum = abi::Checksum::none;
  std::uint32_t expected_checksum = 0;
  ZstdPlan zstd = {};
};

struct StreamPlan {
  std::vector<PiecePlan> pieces;
  abi::Shuffling shuffling = {};
  std::size_t shuffled_bytes = 0;
};

// Throws ReadError for a stream that is damaged, or that uses what the kernels leave to the CPU.
// It must refuse whatever the CPU's library does, and may refuse more.
StreamPlan plan_stream(const Encoding& encoding, const TileExtent& extent, Bytes stream);

// The same for one frame of Zstandard, which is the whole of `stream`.
PiecePlan plan_zstd(Bytes stream, SizeRange size);

inline void require(bool condition) {
  if (!condition) throw ReadError("the stream is not for the kernels");
}

}  // namespace cucim::lossless
