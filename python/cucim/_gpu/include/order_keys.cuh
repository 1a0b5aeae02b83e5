// Maps each pixel type to unsigned keys that sort as its values do, with NaN last.

template <class T>
struct Order;

template <class T, class Unsigned>
struct IntegerOrder {
  using Key = Unsigned;
  static constexpr Key kBias = T(-1) < T(0) ? Key(1) << (8 * sizeof(T) - 1) : 0;
  __device__ static Key key(T value) { return Key(value) ^ kBias; }
  __device__ static T value(Key key) { return T(key ^ kBias); }
};

template <class T, class Unsigned, Unsigned kInfinity>
struct FloatOrder {
  using Key = Unsigned;
  static constexpr Key kSign = Key(1) << (8 * sizeof(T) - 1);

  __device__ static Key key(T value) {
    const Key bits = same_bits<Key>(value);
    if (Key(bits & ~kSign) > kInfinity) return Key(~Key(0));
    return bits & kSign ? Key(~bits) : Key(bits | kSign);
  }

  __device__ static T value(Key key) {
    return same_bits<T>(key & kSign ? Key(key ^ kSign) : Key(~key));
  }

  template <class To, class From>
  __device__ static To same_bits(From from) {
    union {
      From from;
      To to;
    } both = {from};
    return both.to;
  }
};

// clang-format off
template <> struct Order<u8> : IntegerOrder<u8, u8> {};
template <> struct Order<i8> : IntegerOrder<i8, u8> {};
template <> struct Order<u16> : IntegerOrder<u16, u16> {};
template <> struct Order<i16> : IntegerOrder<i16, u16> {};
template <> struct Order<u32> : IntegerOrder<u32, u32> {};
template <> struct Order<i32> : IntegerOrder<i32, u32> {};
template <> struct Order<u64> : IntegerOrder<u64, u64> {};
template <> struct Order<i64> : IntegerOrder<i64, u64> {};
template <> struct Order<f16> : FloatOrder<f16, u16, 0x7c00> {};
template <> struct Order<float> : FloatOrder<float, u32, 0x7f800000u> {};
template <> struct Order<double> : FloatOrder<double, u64, 0x7ff0000000000000ull> {};
// clang-format on

// Equal for equal values, which the two zeros are, and here all NaNs too.
template <class T>
__device__ __forceinline__ u64 key_of(T value) {
  return Order<T>::key(Computed<T>(value) == 0 ? T(0) : value);
}
