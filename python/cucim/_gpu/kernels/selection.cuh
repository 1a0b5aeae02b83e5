// One pass of a radix selection in each of two series of floats. A value's bits are turned into a
// key that sorts as the values do. If the key starts with one of its series' two prefixes, the
// result is a bin for that prefix and the key's next digit. NaN is skipped.
struct NextDigit {
  static constexpr int kDigitBits = 11;
  u32 prefixes[2][2];
  u32 prefix_mask, shift;

  __device__ Pixel<int, 2> operator()(Pixel<float, 2> values) const {
    return {{bin(values[0], 0), bin(values[1], 1)}};
  }

  __device__ __forceinline__ int bin(float value, int series) const {
    const u32 bits = __float_as_uint(value), key = bits >> 31 ? ~bits : bits | 1u << 31;
    const int slot = (key & prefix_mask) != prefixes[series][0];
    if (value != value || (slot && (key & prefix_mask) != prefixes[series][1])) return -1;
    return (2 * series + slot) << kDigitBits | (key & ~prefix_mask) >> shift;
  }
};
