// The part of the CUDA and HIP device language that both vendors have, for the host compiler.
// It includes no system header, so that a kernel compiles in a fraction of a second.
#pragma once

#include "kernel_abi.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define threadIdx (emulator::device->thread)
#define blockIdx (emulator::device->block)
#define blockDim (emulator::device->block_size)
#define gridDim (emulator::device->grid_size)

#if defined(__aarch64__) && !defined(__clang__) && __GNUC__ < 13
#define _Float16 __fp16
#endif

using size_t = decltype(sizeof 0);

namespace emulator {

static const Device* device;

template <class To, class From>
To copy_bits(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

inline int lane() {
  const Dim3 thread = device->thread, size = device->block_size;
  return ((thread.z * size.y + thread.y) * size.x + thread.x) % CUCIM_EMULATED_WAVE_SIZE;
}

template <class T>
T read_lane(T value, int source) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "GPUs shuffle 32 and 64 bits only");
  const auto* values = device->wave_exchange(copy_bits<unsigned long long>(value));
  return source >= 0 && source < CUCIM_EMULATED_WAVE_SIZE ? copy_bits<T>(values[source]) : value;
}

template <class T>
T replace(T* address, T value) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "GPUs have atomics for 32 and 64 bits only");
  const T old = *address;
  *address = value;
  return old;
}

template <class T>
struct Identity {
  using Type = T;
};

template <class T>
T load_argument(void* address) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

template <class... Parameters, class... Loaded>
void call(void (*kernel)(Parameters...), void**, Identity<void()>, Loaded... loaded) {
  kernel(loaded...);
}

template <class Function, class Next, class... Rest, class... Loaded>
void call(Function kernel, void** arguments, Identity<void(Next, Rest...)>, Loaded... loaded) {
  call(kernel, arguments + 1, Identity<void(Rest...)>{}, loaded...,
       load_argument<Next>(*arguments));
}

template <auto Function, class... Parameters>
constexpr Kernel describe(void (*)(Parameters...)) {
  const auto run_thread = [](const Device* running, void** arguments) {
    device = running;
    call(Function, arguments, Identity<void(Parameters...)>{});
  };
  return {run_thread, CUCIM_EMULATED_WAVE_SIZE, sizeof...(Parameters), {sizeof(Parameters)...}};
}

}  // namespace emulator

// clang-format off
#define EMULATE_VECTORS(name, T)                                                       \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                   \
  struct name##3 { T x, y, z; };                                                       \
  struct alignas(4 * sizeof(T) < 16 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                           \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                   \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATE_VECTORS(uchar, unsigned char) EMULATE_VECTORS(short, short)
EMULATE_VECTORS(ushort, unsigned short) EMULATE_VECTORS(int, int) EMULATE_VECTORS(uint, unsigned)
EMULATE_VECTORS(float, float) EMULATE_VECTORS(double, double)

#define EMULATE_MATH_1(name)                                       \
  extern "C" double name(double) noexcept;                         \
  extern "C" float name##f(float) noexcept;                        \
  inline float name(float x) { return name##f(x); }
#define EMULATE_MATH_2(name)                                       \
  extern "C" double name(double, double) noexcept;                 \
  extern "C" float name##f(float, float) noexcept;                 \
  inline float name(float x, float y) { return name##f(x, y); }
EMULATE_MATH_1(acos) EMULATE_MATH_1(asin) EMULATE_MATH_1(atan) EMULATE_MATH_1(cbrt)
EMULATE_MATH_1(ceil) EMULATE_MATH_1(cos) EMULATE_MATH_1(cosh) EMULATE_MATH_1(erf)
EMULATE_MATH_1(exp) EMULATE_MATH_1(exp2) EMULATE_MATH_1(exp10) EMULATE_MATH_1(expm1)
EMULATE_MATH_1(fabs) EMULATE_MATH_1(floor) EMULATE_MATH_1(log) EMULATE_MATH_1(log10)
EMULATE_MATH_1(log1p) EMULATE_MATH_1(log2) EMULATE_MATH_1(rint) EMULATE_MATH_1(round)
EMULATE_MATH_1(sin) EMULATE_MATH_1(sinh) EMULATE_MATH_1(sqrt) EMULATE_MATH_1(tan)
EMULATE_MATH_1(tanh) EMULATE_MATH_1(trunc) EMULATE_MATH_1(lgamma)
EMULATE_MATH_2(atan2) EMULATE_MATH_2(copysign) EMULATE_MATH_2(fmax) EMULATE_MATH_2(fmin)
EMULATE_MATH_2(fmod) EMULATE_MATH_2(hypot) EMULATE_MATH_2(nextafter) EMULATE_MATH_2(pow)

#define EMULATE_REAL(T, suffix)                                                  \
  inline T min(T a, T b) { return fmin(a, b); }                                  \
  inline T max(T a, T b) { return fmax(a, b); }                                  \
  inline T abs(T x) { return fabs(x); }                                          \
  inline T rsqrt(T x) { return 1 / sqrt(x); }                                    \
  inline T fma(T a, T b, T c) { return __builtin_fma##suffix(a, b, c); }         \
  inline bool isnan(T x) { return __builtin_isnan(x); }                          \
  inline bool isinf(T x) { return __builtin_isinf(x); }                          \
  inline bool isfinite(T x) { return __builtin_isfinite(x); }                    \
  inline bool signbit(T x) { return __builtin_signbit(x); }
EMULATE_REAL(float, f) EMULATE_REAL(double, )

#define EMULATE_INTEGER(T)                               \
  inline T min(T a, T b) { return a < b ? a : b; }       \
  inline T max(T a, T b) { return a > b ? a : b; }
EMULATE_INTEGER(int) EMULATE_INTEGER(unsigned)
EMULATE_INTEGER(long long) EMULATE_INTEGER(unsigned long long)

#define EMULATE_ATOMIC(name, result)                                          \
  template <class T>                                                          \
  T name(T* address, typename emulator::Identity<T>::Type value) {            \
    return emulator::replace<T>(address, result);                             \
  }
EMULATE_ATOMIC(atomicAdd, *address + value) EMULATE_ATOMIC(atomicSub, *address - value)
EMULATE_ATOMIC(atomicAnd, *address & value) EMULATE_ATOMIC(atomicOr, *address | value)
EMULATE_ATOMIC(atomicXor, *address ^ value) EMULATE_ATOMIC(atomicExch, value)
EMULATE_ATOMIC(atomicMin, min(*address, value)) EMULATE_ATOMIC(atomicMax, max(*address, value))

// There is no __fmul_rn, because it would be fused on AMD: see the prelude's unfused_product.

// The C library keeps some of these names for itself.
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
    // clang-format on

    template <class T>
    T atomicCAS(T* address, typename emulator::Identity<T>::Type expected,
                typename emulator::Identity<T>::Type value) {
  return emulator::replace<T>(address, *address == expected ? value : *address);
}

inline int abs(int x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
inline float fmaf(float a, float b, float c) { return fma(a, b, c); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return fmin(fmax(x, 0.0f), 1.0f); }

inline int __float_as_int(float x) { return emulator::copy_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::copy_bits<unsigned>(x); }
inline float __int_as_float(int x) { return emulator::copy_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::copy_bits<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::copy_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::copy_bits<double>(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) << (shift & 31) >> 32;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) >> (shift & 31);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i) {
    picked |= ((1ull * high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  }
  return picked;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline void __threadfence() {}
inline void __threadfence_block() {}
inline int __syncthreads_count(int vote) { return emulator::device->block_barrier(vote); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __syncthreads() { __syncthreads_count(0); }

template <class T>
T __shfl(T value, int lane) {
  return emulator::read_lane(value, lane & (CUCIM_EMULATED_WAVE_SIZE - 1));
}

template <class T>
T __shfl_up(T value, int distance) {
  return emulator::read_lane(value, emulator::lane() - distance);
}

template <class T>
T __shfl_down(T value, int distance) {
  return emulator::read_lane(value, emulator::lane() + distance);
}

template <class T>
T __shfl_xor(T value, int mask) {
  return emulator::read_lane(value, emulator::lane() ^ mask);
}

inline unsigned long long __ballot(int vote) {
  const auto* votes = emulator::device->wave_exchange(vote != 0);
  unsigned long long mask = 0;
  for (int lane = 0; lane < CUCIM_EMULATED_WAVE_SIZE; ++lane) mask |= votes[lane] << lane;
  return mask;
}
