// Radix selection in each of two series of floats, of the values just below and just above a
// percentile. A value's bits are turned into a key that sorts as the values do.

#include "pointwise.cuh"

constexpr int kDigitBits = 11;

// All zero at first. The indices are the series, and then the side of the percentile.
struct Selection {
  Wide<u32, 2> prefixes[2];  // the digits found so far
  i64 ranks[2][2];           // among the keys that start with them
  i64 sizes[2];              // of the series
};

// If a key starts with one of its series' two prefixes, the result is a bin for that prefix and the
// key's next digit. NaN is skipped.
struct NextDigit {
  const Selection* selection;
  u32 prefix_mask, shift;

  __device__ Pixel<int, 2> operator()(Pixel<float, 2> values) const {
    return {{bin(values[0], 0), bin(values[1], 1)}};
  }

  __device__ __forceinline__ int bin(float value, int series) const {
    const Wide<u32, 2> prefixes = selection->prefixes[series];
    const u32 bits = __float_as_uint(value), key = bits ^ (i32(bits) >> 31 | 1u << 31);
    const int slot = (key & prefix_mask) != prefixes[0];
    const bool counts = (value == value) & (!slot | ((key & prefix_mask) == prefixes[1]));
    return counts ? (2 * series + slot) << kDigitBits | int((key & ~prefix_mask) >> shift) : -1;
  }
};

// Extends the prefixes by the digits whose bins hold the ranks. A block takes a series.
template <int Threads>
__global__ void __launch_bounds__(Threads)
    choose_digits(const NextDigit pass, const i64* counts, const Pixel<double, 2> shares,
                  Selection* selection) {
  constexpr int kBinsPerThread = (1 << kDigitBits) / Threads;
  const int series = block_index(), first = threadIdx.x * kBinsPerThread;
  const Wide<u32, 2> prefixes = selection->prefixes[series];
  for (int side = 0; side < 2; ++side) {
    const i64* bins = counts + ((2 * series + (prefixes[side] != prefixes[0])) << kDigitBits);
    i64 rank = selection->ranks[series][side];
    u64 own = 0;
    for (int i = 0; i < kBinsPerThread; ++i) own += bins[first + i];
    const PrefixSum<u64> sum = block_prefix_sum<Threads>(own);
    if (pass.prefix_mask == 0) {
      const double place = shares[series] * (double(sum.total) - 1);
      rank = i64(side ? ceil(place) : floor(place));
      if (threadIdx.x == 0) selection->sizes[series] = sum.total;
    }
    rank -= i64(sum.before);
    for (int digit = first; digit < first + kBinsPerThread; rank -= bins[digit++]) {
      if (rank < 0 || rank >= bins[digit]) continue;
      selection->prefixes[series][side] = prefixes[side] | u32(digit) << pass.shift;
      selection->ranks[series][side] = rank;
    }
  }
}
