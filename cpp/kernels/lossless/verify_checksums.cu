// Refuses the pieces whose bytes do not match their checksum. One thread block does a piece.

#include "lossless/abi.cuh"

// The whole block calls each of the three functions, and the first thread gets the result.

// RFC 1950. The second sum counts each byte as often as there are bytes from it to the end.
__device__ u32 adler32(const u8* bytes, u32 count) {
  constexpr u32 kModulus = 65521;
  u64 sum = 0, weighted = 0;
#pragma unroll 16
  for (u32 at = threadIdx.x; at < count; at += kChecksumThreads) {
    const u32 byte = __ldg(bytes + at);
    sum += byte;
    weighted += u64(byte) * (count - at);
  }
  const u32 first = 1 + block_prefix_sum<kChecksumThreads>(u32(sum % kModulus)).total;
  const u32 second = count + block_prefix_sum<kChecksumThreads>(u32(weighted % kModulus)).total;
  return second % kModulus << 16 | first % kModulus;
}

// Polynomials modulo that of CRC-32. The highest bit is the constant term.
constexpr u32 kCrcPolynomial = 0xEDB88320, kOne = 1u << 31;

__device__ u32 product(u32 a, u32 b) {
  u32 result = 0;
  for (u32 bit = kOne; bit; bit >>= 1) {
    if (a & bit) result ^= b;
    b = b >> 1 ^ (b & 1) * kCrcPolynomial;
  }
  return result;
}

// What moves a remainder past that many bytes.
__device__ u32 shift_for(u32 bytes) {
  u32 result = kOne;
  for (u32 power = kOne >> 8; bytes; bytes >>= 1, power = product(power, power)) {
    if (bytes & 1) result = product(result, power);
  }
  return result;
}

// RFC 1952. A CRC is linear, so each thread takes every so many words as if the rest were zero.
// The words are counted from the end, because zeros in front change nothing.
__device__ u32 crc32(const u8* bytes, u32 count) {
  constexpr int kRowBytes = 4 * kChecksumThreads;
  static_assert(kChecksumThreads == 4 * 256);
  __shared__ u32 past_a_row[4][256], total;
  const u32 place = threadIdx.x / 256, value = threadIdx.x % 256;
  past_a_row[place][value] = product(value << 8 * place, shift_for(kRowBytes));
  if (threadIdx.x == 0) total = ~product(~0u, shift_for(count));
  __syncthreads();

  const int to_end = kRowBytes - 4 * threadIdx.x;
  u32 remainder = 0;
  for (int at = int(count % kRowBytes) - to_end; at < int(count); at += kRowBytes) {
    u32 next = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 byte = at + i >= 0 ? __ldg(bytes + (at + i)) : 0;
      next ^= past_a_row[i][remainder >> 8 * i & 0xFF] ^ byte << 8 * i;
    }
    remainder = next;
  }
  atomicXor(&total, product(remainder, shift_for(to_end)));
  __syncthreads();
  return total;
}

constexpr u64 kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F,
              kPrime3 = 0x165667B19E3779F9, kPrime4 = 0x85EBCA77C2B2AE63,
              kPrime5 = 0x27D4EB2F165667C5;
constexpr u32 kHashLanes = 4, kStripeBytes = 8 * kHashLanes;

__device__ __forceinline__ u64 rotated(u64 value, int bits) {
  return value << bits | value >> (64 - bits);
}

__device__ __forceinline__ u64 mixed(u64 value) { return rotated(value, 31) * kPrime1; }

template <int Bytes>
__device__ __forceinline__ u64 number_at(const u8* bytes) {
  u64 number = 0;
#pragma unroll
  for (int i = 0; i < Bytes; ++i) number |= u64(__ldg(bytes + i)) << 8 * i;
  return number;
}

// Each of the hash's four lanes is serial, so the other threads only fetch for them.
__device__ u64 hash_stripes(const u8* bytes, u32 words) {
  __shared__ u64 fetched[kChecksumThreads];
  const u32 lane = threadIdx.x;
  u64 state = lane == 0 ? kPrime1 + kPrime2 : lane == 1 ? kPrime2 : lane == 2 ? 0 : 0 - kPrime1;
  for (u32 first = 0; first < words; first += kChecksumThreads) {
    const u32 count = min(words - first, u32(kChecksumThreads));
    if (lane < count) fetched[lane] = number_at<8>(bytes + 8 * (first + lane)) * kPrime2;
    __syncthreads();
    if (lane < kHashLanes) {
#pragma unroll 8
      for (u32 i = lane; i < count; i += kHashLanes) state = mixed(state + fetched[i]);
    }
    __syncthreads();
  }
  fetched[lane] = state;
  __syncthreads();
  u64 hash = rotated(fetched[0], 1) + rotated(fetched[1], 7) + rotated(fetched[2], 12) +
             rotated(fetched[3], 18);
  for (u32 i = 0; i < kHashLanes; ++i) {
    hash = (hash ^ mixed(fetched[i] * kPrime2)) * kPrime1 + kPrime4;
  }
  return hash;
}

// The low half of XXH64 with a seed of zero, as its specification defines it.
__device__ u32 xxh64(const u8* bytes, u32 count) {
  u32 at = count / kStripeBytes * kStripeBytes;
  u64 hash = (at > 0 ? hash_stripes(bytes, at / 8) : kPrime5) + count;
  for (; at + 8 <= count; at += 8) {
    hash = rotated(hash ^ mixed(number_at<8>(bytes + at) * kPrime2), 27) * kPrime1 + kPrime4;
  }
  for (; at + 4 <= count; at += 4) {
    hash = rotated(hash ^ number_at<4>(bytes + at) * kPrime1, 23) * kPrime2 + kPrime3;
  }
  for (; at < count; ++at) hash = rotated(hash ^ bytes[at] * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return u32(hash ^ hash >> 32);
}

extern "C" __global__ void __launch_bounds__(kChecksumThreads)
    verify_checksums(const Piece* pieces) {
  const Piece& piece = pieces[blockIdx.x];
  if (piece.checksum == Checksum::none || piece.size == 0) return;
  const u32 found = piece.checksum == Checksum::adler32 ? adler32(piece.target, piece.size)
                    : piece.checksum == Checksum::crc32 ? crc32(piece.target, piece.size)
                                                        : xxh64(piece.target, piece.size);
  if (threadIdx.x == 0 && found != piece.expected_checksum) *piece.host_refusal = 1;
}
