// Sample types, coordinates and borders, for every image kernel.

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool Condition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool Condition, class Then, class Else>
using Choose = typename Choice<Condition, Then, Else>::Type;

template <class T>
constexpr bool kIsFloat = kSame<T, f16> || kSame<T, float> || kSame<T, double>;
template <class T>
constexpr bool kIsSigned = kSame<T, i8> || kSame<T, i16> || kSame<T, i32> || kSame<T, i64>;

// The type in which a stored sample is computed with.
template <class T>
using Computed = Choose<kSame<T, f16>, float, T>;

__device__ __forceinline__ float infinity() { return __int_as_float(0x7f800000); }
__device__ __forceinline__ float not_a_number() { return __int_as_float(0x7fc00000); }

// The greatest and least value of a type; infinite for floats.
template <class T>
__device__ __forceinline__ T highest() {
  if constexpr (kIsFloat<T>) {
    return T(infinity());
  } else {
    return T(~0ull >> (64 - 8 * sizeof(T) + kIsSigned<T>));
  }
}

template <class T>
__device__ __forceinline__ T lowest() {
  if constexpr (kIsFloat<T>) {
    return T(-infinity());
  } else {
    return kIsSigned<T> ? T(-highest<T>() - 1) : T(0);
  }
}

// These three pass NaN on, as NumPy's minimum, maximum and clip do.
template <class T>
__device__ __forceinline__ T least(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
__device__ __forceinline__ T greatest(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
__device__ __forceinline__ T clamp(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}

// A cast that is defined for every value: a float is cut towards zero and saturates, NaN gives 0.
template <class To, class From>
__device__ __forceinline__ To convert(From from) {
  using Value = Computed<From>;
  const Value value = from;
  if constexpr (kIsFloat<From> && !kIsFloat<To> && !kSame<To, bool>) {
    if (value >= Value(highest<To>())) return highest<To>();
    if (value > Value(lowest<To>())) return To(value);
    return value == value ? lowest<To>() : To(0);
  } else {
    return To(Computed<To>(value));
  }
}

// A sample on scikit-image's float scale: [0, 1] if unsigned, [-1, 1] if signed.
template <class F, class T>
__device__ __forceinline__ F as_unit(T sample) {
  if constexpr (kIsFloat<T> || kSame<T, bool>) {
    return F(Computed<T>(sample));
  } else if constexpr (kIsSigned<T>) {
    return greatest(F(sample) * F(1.0 / double(highest<T>())), F(-1));
  } else {
    return F(sample) * F(1.0 / double(highest<T>()));
  }
}

template <class T, int N>
struct Pixel {
  T samples[N];
  __device__ T& operator[](int i) { return samples[i]; }
  __device__ const T& operator[](int i) const { return samples[i]; }
};

// N values that one instruction loads or stores. Their size is a power of two up to 16 bytes.
template <class T, int N>
struct alignas(N * sizeof(T)) Wide : Pixel<T, N> {};

template <int N, class T>
__device__ __forceinline__ Wide<T, N> load_wide(const T* aligned) {
  return *reinterpret_cast<const Wide<T, N>*>(aligned);
}

template <int N, class T>
__device__ __forceinline__ void store_wide(T* aligned, const Wide<T, N>& values) {
  *reinterpret_cast<Wide<T, N>*>(aligned) = values;
}

// A launch that is too wide for HIP is made in parts, each compiled with its own first block. So
// kernels ask this in place of blockIdx.x, and use gridDim.x only where their grid is bounded.
#ifndef CUCIM_FIRST_BLOCK
#define CUCIM_FIRST_BLOCK 0
#endif
__device__ __forceinline__ u32 block_index() { return CUCIM_FIRST_BLOCK + blockIdx.x; }

__device__ __forceinline__ i64 global_thread() {
  return i64(block_index()) * blockDim.x + threadIdx.x;
}

template <int N>
using Coordinates = Pixel<i64, N>;

// Takes the last coordinate off a flat index. 64-bit division is many times slower than 32-bit.
__device__ __forceinline__ i64 split_off(i64& index, i64 size) {
  const i64 whole = index;
  index = (whole | size) >> 32 ? whole / size : i64(u32(whole) / u32(size));
  return whole - index * size;
}

__device__ __forceinline__ int split_off(int& index, int size) {
  const int whole = index;
  index = u32(whole) / u32(size);
  return whole - index * size;
}

// Where a kernel is bound by this arithmetic, its `Index` is an int for all but huge images.
template <int N, class Index>
__device__ __forceinline__ Pixel<Index, N> unravel(i64 flat, const Pixel<Index, N>& shape) {
  Pixel<Index, N> position;
  Index index = flat;
#pragma unroll
  for (int axis = N - 1; axis > 0; --axis) position[axis] = split_off(index, shape[axis]);
  position[0] = index;
  return position;
}

// scipy.ndimage's modes.
enum class Border : int { constant, nearest, reflect, mirror, wrap };

// The sample that stands at `i` on an axis of `size` samples, or -1 for the constant.
template <class Index>
__device__ __forceinline__ Index border_index(Index i, Index size, Border border) {
  if (i >= 0 && i < size) return i;
  if (border == Border::constant) return -1;
  if (border == Border::nearest || size == 1) return i < 0 ? 0 : size - 1;
  const Index repeats_edge = border == Border::reflect;
  const Index period = border == Border::wrap ? size : 2 * (size - 1 + repeats_edge);
  if (i < -period || i >= period) i %= period;
  if (i < 0) i += period;
  return i < size ? i : period - i - repeats_edge;
}
