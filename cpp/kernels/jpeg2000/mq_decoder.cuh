// The arithmetic decoder of JPEG 2000 (T.800, annex C). The interval is kept in the upper half of
// its register, level with the code.
#pragma once

#include "jpeg2000/abi.cuh"

class MqDecoder {
 public:
  // Context n is at contexts[n * kMostBlocksSideBySide], and holds its whole state.
  __device__ MqDecoder(const u8* bytes, u32 byte_count, const BlockTables& tables,
                       MqState* contexts)
      : position_(bytes), bytes_left_(byte_count), states_(tables.states), contexts_(contexts) {
    for (int context = 0; context < kContexts; ++context) {
      contexts[context * kMostBlocksSideBySide] = states_[tables.first_states[context]];
    }
    fetch();
    fetch();
    code_ = last_ << 16;
    take_byte();
    shift_code(7);
  }

  __device__ __forceinline__ u32 decode(u32 context) {
    MqState& slot = contexts_[context * kMostBlocksSideBySide];
    const MqState state = slot;
    const u32 share = state & 0xFFFF0000, rest = interval_ - share;
    const bool is_in_share = code_ < share;
    // The larger part always stands for the more probable symbol.
    const bool is_less_probable = is_in_share != (rest < share);
    interval_ = is_in_share ? share : rest;
    code_ -= is_in_share ? 0 : share;
    if (interval_ < kHalf) {
      slot = states_[state >> (is_less_probable ? kMqAfterLessShift : 0) & 0x7F];
      const int shift = __clz(interval_);
      interval_ <<= shift;
      shift_code(shift);
    }
    return (state >> kMqSymbolShift & 1) ^ is_less_probable;
  }

 private:
  static constexpr u32 kHalf = 0x80000000;

  // A shift is at most 15 bits, and a byte brings at least 7.
  __device__ __forceinline__ void shift_code(int shift) {
    while (shift > spare_bits_) {
      code_ <<= spare_bits_;
      shift -= spare_bits_;
      take_byte();
    }
    code_ <<= shift;
    spare_bits_ -= shift;
  }

  // The byte after 0xFF starts with a carry. A marker, like the end, gives ones for ever.
  __device__ __forceinline__ void take_byte() {
    const bool has_carry = last_ == 0xFF;
    if (has_carry && next_ > 0x8F) {
      code_ += 0xFF00;
      spare_bits_ = 8;
      return;
    }
    code_ += next_ << (8 + has_carry);
    spare_bits_ = 8 - has_carry;
    fetch();
  }

  __device__ __forceinline__ void fetch() {
    last_ = next_;
    next_ = 0xFF;
    if (bytes_left_ > 0) next_ = *position_++, --bytes_left_;
  }

  const u8* position_;
  u32 bytes_left_;
  const MqState* states_;
  MqState* contexts_;
  u32 interval_ = kHalf, code_ = 0, last_ = 0, next_ = 0;
  int spare_bits_ = 0;
};
