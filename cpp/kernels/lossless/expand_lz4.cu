// Expands a block of LZ4. One thread block does it, with a sequence for each thread at a time.
//
// Only the way from one sequence to the next is serial. One thread finds that in a copy of the next
// few thousand bytes, where it mostly needs one byte of each sequence.

#include "lossless/output.cuh"
#include "lossless/sums.cuh"

constexpr u32 kLookaheadBytes = 4096;
constexpr u32 kLongLength = 15, kLeastMatch = 4;  // a long length goes on in further bytes
// The format keeps matches away from the end of the output.
constexpr u32 kBytesAfterMatchStart = 12, kBytesAfterMatchEnd = 5;

struct Sequence {
  u32 first_literal, literal_count, distance, match_length, end;
};

struct Lz4Block {
  const u8* bytes;
  u32 size;

  __device__ u32 byte_at(u32 at) const { return at < size ? bytes[at] : 0; }

  __device__ u32 take_length(u32 length, u32& at) const {
    for (bool goes_on = length == kLongLength; goes_on && length <= kMostStreamBytes;) {
      const u32 more = byte_at(at++);
      length += more;
      goes_on = more == 255;
    }
    return length;
  }

  // The last sequence has no match.
  __device__ Sequence sequence_at(u32 at) const {
    const u32 token = bytes[at++], literal_count = take_length(token >> 4, at), first_literal = at;
    at += literal_count;
    if (at >= size) return {first_literal, literal_count, 0, 0, at};
    const u32 distance = bytes[at] | byte_at(at + 1) << 8;
    at += 2;
    const u32 match_length = kLeastMatch + take_length(token % 16, at);
    return {first_literal, literal_count, distance, match_length, at};
  }
};

// The thread's sequence among the next, or an empty one. Moves `position` past them all.
__device__ __forceinline__ bool take_sequences(const Lz4Block& block, u32& position,
                                               Sequence& own) {
  __shared__ u8 tokens[kLookaheadBytes];
  __shared__ u32 starts[kLz4Threads], count, end;
  for (u32 i = threadIdx.x; i < kLookaheadBytes; i += kLz4Threads) {
    tokens[i] = u8(block.byte_at(position + i));
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    const u32 limit = min(kLookaheadBytes, block.size - position);
    u32 found = 0, at = 0;
    while (found < kLz4Threads && at < limit) {
      starts[found++] = at;
      const u32 token = tokens[at];
      const bool is_short = token >> 4 < kLongLength && token % 16 < kLongLength;
      at = is_short ? at + 3 + (token >> 4) : block.sequence_at(position + at).end - position;
    }
    count = found, end = position + at;
  }
  __syncthreads();
  const bool has_one = threadIdx.x < count;
  own = has_one ? block.sequence_at(position + starts[threadIdx.x]) : Sequence{};
  position = end;
  return has_one;
}

__device__ __forceinline__ bool expand_sequences(const Piece& piece, Output<kLz4Threads>& output) {
  const Lz4Block block{piece.source, piece.source_bytes};
  for (u32 position = 0; position < block.size;) {
    Sequence own;
    const bool has_one = take_sequences(block, position, own);
    const PrefixSum<u64> bytes =
        sum_over_threads<kLz4Threads>(u64(own.literal_count + own.match_length));
    const u32 start = output.size() + u32(bytes.before), match = start + own.literal_count;
    const bool is_sound =
        own.match_length == 0
            ? !has_one || own.end == block.size
            : own.end < block.size && match + kBytesAfterMatchStart <= piece.most_bytes &&
                  match + own.match_length + kBytesAfterMatchEnd <= piece.most_bytes;
    const auto describe = [&] {
      output.put_literals(start, own.literal_count, own.first_literal);
      output.put_match(match, own.match_length, own.distance);
    };
    if (!__syncthreads_and(is_sound) || !output.append(bytes.total, describe)) return false;
  }
  return true;
}

extern "C" __global__ void __launch_bounds__(kLz4Threads) expand_lz4(Piece* pieces) {
  Piece& piece = pieces[blockIdx.x];
  Output<kLz4Threads> output(piece, piece.source);
  output.finish(expand_sequences(piece, output));
}
