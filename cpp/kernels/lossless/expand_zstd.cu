// Second stage of Zstandard: one thread block carries out the sequences of a frame's blocks.

#include "lossless/output.cuh"
#include "lossless/sums.cuh"
#include "lossless/zstd_sequence.cuh"

constexpr u32 kSequencesEach = 4;

__device__ __forceinline__ bool expand_block(const ZstdBlock& block, const u64* sequences,
                                             RecentOffsets inherited,
                                             Output<kZstdThreads>& output) {
  const u32 count = block.sequence_count + 1;
  u32 literals_used = block.first_literal;
  for (u32 first = 0; first < count; first += kSequencesEach * kZstdThreads) {
    u64 own[kSequencesEach], own_sums = 0;  // of the literals in the high half, and of all bytes
#pragma unroll
    for (u32 i = 0; i < kSequencesEach; ++i) {
      const u32 number = first + threadIdx.x * kSequencesEach + i;
      own[i] = number < count ? sequences[block.first_sequence + number] : 0;
      const Sequence sequence = Sequence::from(own[i]);
      own_sums +=
          u64(sequence.literal_count) << 32 | (sequence.literal_count + sequence.match_length);
    }
    const PrefixSum<u64> sums = sum_over_threads<kZstdThreads>(own_sums);
    const u32 start = output.size() + u32(sums.before);
    const auto describe = [&] {
      if (!output.is_in_window(start, start + u32(own_sums))) return;
      u32 at = start, literal = literals_used + u32(sums.before >> 32);
#pragma unroll
      for (u32 i = 0; i < kSequencesEach; ++i) {
        const auto [literal_count, match_length, offset] = Sequence::from(own[i]);
        output.put_literals(at, literal_count, literal);
        output.put_match(at + literal_count, match_length, inherited.resolve(offset));
        at += literal_count + match_length;
        literal += literal_count;
      }
    };
    if (!output.append(u32(sums.total), describe)) return false;
    literals_used += u32(sums.total >> 32);
  }
  return true;
}

__device__ __forceinline__ bool expand_frame(const ZstdFrame& frame, Output<kZstdThreads>& output) {
  RecentOffsets recent{1, 4, 8};
  for (u32 number = 0; number < frame.block_count; ++number) {
    const ZstdBlock& block = frame.blocks[number];
    if (block.is_damaged || !expand_block(block, frame.sequences, recent, output)) return false;
    recent = {recent.resolve(block.recent_offsets[0]), recent.resolve(block.recent_offsets[1]),
              recent.resolve(block.recent_offsets[2])};
  }
  return true;
}

extern "C" __global__ void __launch_bounds__(kZstdThreads) expand_zstd(Piece* pieces) {
  Piece& piece = pieces[blockIdx.x];
  Output<kZstdThreads> output(piece, piece.zstd.literals);
  output.finish(expand_frame(piece.zstd, output));
}
