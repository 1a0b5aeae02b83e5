// Expands Deflate (RFC 1951). One thread block does a stream, one Deflate block after another.
//
// Huffman codes resynchronise: a reader that starts at the wrong bit soon falls in step. So each
// thread walks a stretch of the block from a guess, then again from where its neighbour really
// ended, until no start changes. A prefix sum of the walks' bytes then says where each one writes.

#include "lossless/deflate_codes.cuh"
#include "lossless/output.cuh"
#include "lossless/sums.cuh"

constexpr u32 kLeastStretchBits = 96, kMostStretchBits = 256;  // shorter ones seldom fall in step
constexpr u32 kLeastBytesForBlock = 512;  // on average; the CPU is quicker for smaller blocks

// The tokens that start in one stretch. A walk goes on past a stop, which may be a false one.
struct Walk {
  u32 start, end;
  u32 bytes;       // up to the first stop
  u32 after_stop;  // zero if there is none
  bool is_invalid;
};

__device__ __forceinline__ Walk walk_stretch(const BlockCodes& codes, const Words& stream,
                                             u32 start, u32 limit) {
  Walk walk{start, start, 0, 0, false};
  LowBitReader bits(stream, start);
  while (bits.position() < limit) {
    const Token token = codes.next(bits);
    const bool counts = walk.after_stop == 0;
    walk.bytes += counts ? token.length() : 0;
    walk.after_stop = counts && token.length() == 0 ? bits.position() : walk.after_stop;
    walk.is_invalid |= counts && token.kind == Meaning::invalid;
  }
  walk.end = bits.position();
  return walk;
}

// Gives each thread its true walk, which is empty after the block's end, and all of them the last.
__device__ __forceinline__ Walk walk_in_step(const BlockCodes& codes, const Words& stream,
                                             u32 position, u32 stretch_bits, Walk& last) {
  __shared__ u32 ends[kDeflateThreads], first_stop;
  __shared__ Walk last_walk;
  u32 start = position + threadIdx.x * stretch_bits, last_thread = 0;
  const u32 limit = min(start + stretch_bits, u32(stream.end_bit));
  Walk walk{};
  for (int round = 0; round < kDeflateThreads; ++round) {
    if (round == 0 || start != walk.start) walk = walk_stretch(codes, stream, start, limit);
    ends[threadIdx.x] = walk.end;
    if (threadIdx.x == 0) first_stop = kDeflateThreads - 1;
    __syncthreads();
    if (walk.after_stop) atomicMin(&first_stop, threadIdx.x);
    if (threadIdx.x > 0) start = ends[threadIdx.x - 1];
    __syncthreads();
    last_thread = first_stop;
    if (threadIdx.x == last_thread) last_walk = walk;
    if (!__syncthreads_or(threadIdx.x <= last_thread && start != walk.start)) break;
  }
  last = last_walk;
  return threadIdx.x <= last_thread ? walk : Walk{};
}

// These return the position after the block, or zero to refuse the stream.

__device__ __forceinline__ u32 expand_coded_block(const BlockCodes& codes, const Words& stream,
                                                  u32 position, u32 expected_bits,
                                                  Output<kDeflateThreads>& output) {
  const u32 stretch_bits =
      max(kLeastStretchBits, min(kMostStretchBits, expected_bits / kDeflateThreads));
  while (position < u32(stream.end_bit)) {
    Walk last;
    const Walk own = walk_in_step(codes, stream, position, stretch_bits, last);
    const PrefixSum<u32> bytes = sum_over_threads<kDeflateThreads>(own.bytes);
    const u32 start = output.size() + bytes.before, end = start + own.bytes;
    const auto describe = [&] {
      if (!output.is_in_window(start, end)) return;
      LowBitReader bits(stream, own.start);
      for (u32 at = start; at < end;) {
        const Token token = codes.next(bits);
        output.put_byte_or_match(at, token.kind == Meaning::match, token.number, token.distance);
        at += token.length();
      }
    };
    if (last.is_invalid || !output.append(bytes.total, describe)) return 0;
    if (last.after_stop) return last.after_stop;
    position = last.end;
  }
  return 0;
}

__device__ __forceinline__ u32 expand_stored_block(const Words& stream, u32 position,
                                                   Output<kDeflateThreads>& output) {
  LowBitReader header(stream, (position + 7) / 8 * 8);
  const u32 count = header.take(16), complement = header.take(16);
  const u32 end = header.position() + 8 * count;
  if ((count ^ complement) != 0xFFFF || end > u32(stream.end_bit)) return 0;
  const u32 at = output.size(), first = (header.position() - stream.first_bit) / 8;
  const auto describe = [&] {
    if (threadIdx.x == 0) output.put_literals(at, count, first);
  };
  return output.append(count, describe) ? end : 0;
}

__device__ __forceinline__ bool expand_blocks(const Piece& piece, Output<kDeflateThreads>& output) {
  enum BlockType : u32 { stored, fixed_codes, own_codes, reserved };
  __shared__ BlockCodes codes;
  const Words stream(piece.source, piece.source_bytes);
  u32 position = stream.first_bit, expected_bits = stream.end_bit;
  for (u32 left = 16 + piece.source_bytes / kLeastBytesForBlock; left > 0; --left) {
    LowBitReader header(stream, position);
    const u32 is_last = header.take(1), type = header.take(2);
    const u32 start = position = header.position();
    if (type == fixed_codes || type == own_codes)
      position = codes.read(stream, position, type == fixed_codes);
    if (type == reserved || position == 0) return false;
    position = type == stored ? expand_stored_block(stream, position, output)
                              : expand_coded_block(codes, stream, position, expected_bits, output);
    if (position == 0 || position > u32(stream.end_bit)) return false;
    expected_bits = (position - start) / 4 * 5;         // an encoder's blocks are much alike
    if (is_last) return stream.end_bit - position < 8;  // the checksum was taken from the very end
  }
  return false;
}

extern "C" __global__ void __launch_bounds__(kDeflateThreads) expand_deflate(Piece* pieces) {
  Piece& piece = pieces[blockIdx.x];
  Output<kDeflateThreads> output(piece, piece.source);
  output.finish(expand_blocks(piece, output));
}
