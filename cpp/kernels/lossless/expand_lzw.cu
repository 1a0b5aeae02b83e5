// Expands TIFF's LZW. One thread block does a stream, from one clear code to the next at a time.
//
// After a clear code, the width of a code follows from its number, so all the codes are cut out at
// once. Code 258 + n stands for the string of the n-th code and the byte after it. That makes it a
// match whose length is its depth among such references, and a prefix sum then places it.

#include "lossless/output.cuh"
#include "lossless/sums.cuh"
#include "lossless/words.cuh"

constexpr u32 kClearCode = 256, kEndCode = 257, kFirstStringCode = 258, kCodeCount = 4096;
constexpr int kLeastWidth = 9, kMostWidth = 12;
constexpr int kCodesEach = kCodeCount / kLzwThreads;
// Only so many codes can be referred to. Whole threads hold them.
constexpr u32 kTableThreads = (kCodeCount - kFirstStringCode) / kCodesEach + 1;
constexpr u32 kTableSize = kTableThreads * kCodesEach;
constexpr u32 kLeastBytesForClearCode = 512;  // on average; the CPU is quicker for more clear codes

// The bits that the first `count` codes after a clear code take.
__device__ __forceinline__ u32 bits_of_codes(int count) {
  int bits = kLeastWidth * count;
  for (int width = kLeastWidth; width < kMostWidth; ++width) {
    bits += max(0, count - int((1 << width) - kFirstStringCode));
  }
  return bits;
}

// Some writers leave the end code out.
__device__ __forceinline__ u32 code_at(const Words& stream, u32 first_bit, int number) {
  const int start = first_bit + bits_of_codes(number), end = first_bit + bits_of_codes(number + 1);
  if (end > stream.end_bit) return kEndCode;
  const auto highest_first = [&](int word) { return __byte_perm(stream[word], 0, 0x0123); };
  return __funnelshift_l(highest_first(start / 32 + 1), highest_first(start / 32), start) >>
         (32 - (end - start));
}

// The codes between two clear codes. Each thread holds kCodesEach of them.
class Segment {
 public:
  __device__ Segment(const Words& stream, u32 first_bit) {
    __shared__ u32 first_control;
    if (threadIdx.x == 0) first_control = kCodeCount;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kCodesEach; ++i) codes_[i] = code_at(stream, first_bit, number_of(i));
    u32 own_control = kCodeCount;
#pragma unroll
    for (int i = kCodesEach - 1; i >= 0; --i) {
      if (codes_[i] == kClearCode || codes_[i] == kEndCode) own_control = number_of(i);
    }
    if (own_control < kCodeCount) atomicMin(&first_control, own_control);
    __syncthreads();
    count_ = first_control;
  }

  __device__ u32 count() const { return count_; }

  // False if a code refers to a later one, if the segment has no end, or if there is no room.
  __device__ bool write_to(Output<kLzwThreads>& output) {
    __shared__ u32 table[kTableSize];
    bool is_sound = count_ < kCodeCount;
#pragma unroll
    for (int i = 0; i < kCodesEach; ++i) is_sound &= !is_string(i) || parent_of(i) < number_of(i);
    if (!__syncthreads_and(is_sound)) return false;

    u32 lengths[kCodesEach], own_bytes = 0;
    find_lengths(lengths, table);
#pragma unroll
    for (int i = 0; i < kCodesEach; ++i) own_bytes += lengths[i];
    const PrefixSum<u32> bytes = sum_over_threads<kLzwThreads>(own_bytes);
    const u32 start = output.size() + bytes.before;
    u32 at = start;
#pragma unroll
    for (int i = 0; i < kCodesEach; at += lengths[i++]) {
      if (threadIdx.x < kTableThreads) table[number_of(i)] = at;
    }
    __syncthreads();
    return output.append(bytes.total, [&] {
      if (!output.is_in_window(start, start + own_bytes)) return;
      at = start;
#pragma unroll
      for (int i = 0; i < kCodesEach; at += lengths[i++]) {
        const bool is_match = lengths[i] > 1;
        const u32 distance = at - table[is_match ? parent_of(i) : 0];
        if (lengths[i] > 0)
          output.put_byte_or_match(at, is_match, is_match ? lengths[i] : codes_[i], distance);
      }
    });
  }

 private:
  __device__ static u32 number_of(int i) { return threadIdx.x * kCodesEach + i; }
  __device__ u32 parent_of(int i) const { return codes_[i] - kFirstStringCode; }
  __device__ bool is_string(int i) const {
    return number_of(i) < count_ && codes_[i] >= kFirstStringCode;
  }

  // A node is a length so far in its low half, and in its high half one more than the number of the
  // code whose length is still to be added. Taking over that code's node doubles the reach.
  __device__ void find_lengths(u32 (&nodes)[kCodesEach], u32* table) const {
#pragma unroll
    for (int i = 0; i < kCodesEach; ++i) {
      nodes[i] = (is_string(i) ? (parent_of(i) + 1) << 16 : 0) + (number_of(i) < count_);
    }
    for (int round = 0; round <= kMostWidth; ++round) {
      u32 all = 0;
#pragma unroll
      for (int i = 0; i < kCodesEach; ++i) {
        if (threadIdx.x < kTableThreads) table[number_of(i)] = nodes[i];
        all |= nodes[i];
      }
      if (!__syncthreads_or(all >> 16)) return;
#pragma unroll
      for (int i = 0; i < kCodesEach; ++i) {
        if (nodes[i] >> 16) nodes[i] = (nodes[i] & 0xFFFF) + table[(nodes[i] >> 16) - 1];
      }
      __syncthreads();
    }
  }

  u32 codes_[kCodesEach], count_;
};

__device__ bool expand_segments(const Piece& piece, Output<kLzwThreads>& output) {
  const Words stream(piece.source, piece.source_bytes);
  if (code_at(stream, stream.first_bit, 0) != kClearCode) return false;
  u32 first_bit = stream.first_bit + kLeastWidth;
  for (u32 left = 16 + piece.source_bytes / kLeastBytesForClearCode; left > 0; --left) {
    Segment segment(stream, first_bit);
    if (!segment.write_to(output)) return false;
    if (code_at(stream, first_bit, segment.count()) == kEndCode) return true;
    first_bit += bits_of_codes(segment.count() + 1);
  }
  return false;
}

extern "C" __global__ void __launch_bounds__(kLzwThreads) expand_lzw(Piece* pieces) {
  Piece& piece = pieces[blockIdx.x];
  Output<kLzwThreads> output(piece, nullptr);
  output.finish(expand_segments(piece, output));
}
