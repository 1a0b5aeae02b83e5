// The stage that all the lossless codecs share: from literals and matches to bytes.
//
// A match copies earlier output, which may itself be a copy, so the bytes seem to need writing in
// order. Instead a thread block takes a window of output at a time. Threads describe any parts of
// it at once. Every byte that comes from before is then fetched, and each of the others
// follows its source's source until it has a value, which halves the chains in every round.
#pragma once

#include "lossless/abi.cuh"

template <int Threads>
class Output {
 public:
  // The whole block makes one, and calls append() and finish() together.
  __device__ Output(Piece& piece, const u8* literals)
      : piece_(piece), target_(piece.target), literals_(literals), capacity_(piece.most_bytes) {
    __shared__ u32 window[kWindowBytes];
    window_ = window;
    for (u32 i = threadIdx.x; i < kWindowBytes; i += Threads) window_[i] = kUnmarked;
    __syncthreads();
  }

  __device__ u32 size() const { return size_; }

  // Adds `count` bytes, unless there is no room. For each window, every thread runs `describe`,
  // and between them they put every byte of it once. What lies outside the window is ignored.
  template <class Describe>
  __device__ bool append(u64 count, Describe describe) {
    if (count > capacity_ - size_) return false;
    for (const u32 end = size_ + u32(count); size_ < end; size_ = window_end_) {
      window_end_ = min(end, size_ + kWindowBytes);
      describe();
      const u32 used = window_end_ - size_;
      if (threadIdx.x == 0 && used % kPartBytes != 0) window_[used] = kByte;  // ends the last run
      __syncthreads();
      for (u32 first = 0; first < used; first += kPartBytes) {
        write_part(window_ + first, size_ + first);
        __syncthreads();
      }
    }
    return true;
  }

  __device__ bool is_in_window(u32 start, u32 end) const {
    return start < window_end_ && end > size_;
  }

  __device__ void put_literals(u32 at, u32 count, u32 first_literal) {
    mark(at, count, kLiteral | ((first_literal - at) & kValueMask));
  }

  __device__ void put_match(u32 at, u32 count, u32 distance) {
    if (count > 0) put_byte_or_match(at, true, count, distance);
  }

  // `number` is the byte, or the length of the match.
  __device__ void put_byte_or_match(u32 at, bool is_match, u32 number, u32 distance) {
    const bool has_source = is_match && distance - 1 < at;
    is_damaged_ |= is_match && !has_source;
    mark(at, is_match ? number : 1, has_source ? kMatch | distance : kByte | number % 256);
  }

  // Records the piece's size, or refuses it.
  __device__ void finish(bool is_sound) {
    is_sound = __syncthreads_and(is_sound && !is_damaged_) && size_ >= piece_.least_bytes;
    if (threadIdx.x > 0) return;
    if (is_sound) piece_.size = size_;
    if (!is_sound) *piece_.host_refusal = 1;
  }

 private:
  // A window is written in parts that the threads' registers can hold.
  static constexpr int kSlots = 8, kMostRounds = 14;
  static constexpr u32 kPartBytes = kSlots * Threads, kWindowBytes = Threads < 512 ? 4096 : 8192;
  static_assert(kPartBytes < 1 << kMostRounds && kWindowBytes % kPartBytes == 0);

  // A mark holds for the bytes up to the next mark. A run is marked at its start and then at every
  // multiple of the spacing, so that each byte finds its mark in its own wave.
  static constexpr u32 kUnmarked = 0, kByte = 1u << 30, kLiteral = 2u << 30, kMatch = 3u << 30;
  static constexpr u32 kValueMask = kByte - 1, kMarkSpacing = 32;
  static_assert(kWaveSize % kMarkSpacing == 0);

  // Once the marks are read, a part holds bytes, and links to earlier places in it.
  static constexpr u32 kLink = 256;

  __device__ static u32 place_of(int slot) { return slot * Threads + threadIdx.x; }

  __device__ void mark(u32 at, u32 count, u32 mark) {
    const int end = int(min(at + count, window_end_) - size_);
#pragma unroll 1
    for (int place = max(int(at - size_), 0); place < end;
         place = (place | (kMarkSpacing - 1)) + 1) {
      window_[place] = mark;
    }
  }

  __device__ static u32 nearest_mark(u32 own) {
    const u64 marked = wave_ballot(own != kUnmarked) << (63 - lane_in_wave());
    return wave_read(own, lane_in_wave() - __clzll(marked | 1));
  }

  __device__ u32 byte_or_link(u32 mark, u32 place, u32 at) const {
    const u32 kind = mark & ~kValueMask, value = mark & kValueMask;
    const bool is_link = kind == kMatch && value <= place;
    const u8* const source = kind == kMatch ? target_ : literals_;
    const u32 index = (kind == kMatch ? at - value : at + value) & kValueMask;
    u32 entry = is_link ? kLink + place - value : value;
    if (kind > kByte && !is_link) entry = source[index];
    return entry;
  }

  __device__ void write_part(u32* part, u32 start) {
    u32 entries[kSlots];
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) entries[slot] = nearest_mark(part[place_of(slot)]);
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      entries[slot] = byte_or_link(entries[slot], place_of(slot), start + place_of(slot));
    }
    follow_links(part, entries);
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      const u32 at = start + place_of(slot);
      if (at < window_end_) target_[at] = u8(entries[slot]);
      part[place_of(slot)] = kUnmarked;
    }
  }

  __device__ static void follow_links(u32* part, u32 (&entries)[kSlots]) {
    for (int round = 0; round < kMostRounds; ++round) {
      u32 all = 0;
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) all |= part[place_of(slot)] = entries[slot];
      if (!__syncthreads_or(all >= kLink)) return;
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        if (entries[slot] >= kLink) entries[slot] = part[entries[slot] - kLink];
      }
      __syncthreads();
    }
  }

  Piece& piece_;
  u8* target_;
  const u8* literals_;
  u32* window_;
  u32 capacity_, size_ = 0, window_end_ = 0;
  bool is_damaged_ = false;
};
