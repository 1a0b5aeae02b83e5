// Stands in front of every kernel, and is the one place that knows the vendor.
// Kernels include only our own headers, because hipRTC rejects the standard headers.

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#if defined(CUCIM_EMULATED_WAVE_SIZE)
constexpr int kWaveSize = CUCIM_EMULATED_WAVE_SIZE;
#elif defined(__GFX8__) || defined(__GFX9__)
constexpr int kWaveSize = 64;
#else
constexpr int kWaveSize = 32;
#endif

#if defined(CUCIM_EMULATED_WAVE_SIZE) || defined(__HIPCC_RTC__) || defined(__HIP__)
#define CUCIM_WAVE_CALL(name, ...) name(__VA_ARGS__)
#else
#define CUCIM_NVIDIA
#define CUCIM_WAVE_CALL(name, ...) name##_sync(0xffffffffu, __VA_ARGS__)
#endif

// A product and a sum that are rounded by themselves, and never fused into one multiply-add.
// NVIDIA's __fmul_rn and its kin will not do: on AMD they are ordinary operators.
#if defined(CUCIM_NVIDIA)
#define CUCIM_UNFUSED(name, Real, operation, intrinsic) \
  __device__ __forceinline__ Real name(Real a, Real b) { return intrinsic(a, b); }
#elif defined(__clang__)
#define CUCIM_UNFUSED(name, Real, operation, intrinsic)     \
  __device__ __forceinline__ Real name(Real a, Real b) {    \
    _Pragma("clang fp contract(off)") return a operation b; \
  }
#else  // the emulator, which fuses nothing
#define CUCIM_UNFUSED(name, Real, operation, intrinsic) \
  __device__ __forceinline__ Real name(Real a, Real b) { return a operation b; }
#endif
CUCIM_UNFUSED(unfused_product, float, *, __fmul_rn)
CUCIM_UNFUSED(unfused_product, double, *, __dmul_rn)
CUCIM_UNFUSED(unfused_sum, float, +, __fadd_rn)
CUCIM_UNFUSED(unfused_sum, double, +, __dadd_rn)

__device__ __forceinline__ int thread_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int lane_in_wave() { return thread_in_block() % kWaveSize; }

// Every lane of the wave must reach the wave_* calls together.

template <class T>
__device__ __forceinline__ T wave_read(T value, int lane) {
  return CUCIM_WAVE_CALL(__shfl, value, lane);
}

// The value of the lane `distance` below this one, or its own where there is none.
template <class T>
__device__ __forceinline__ T wave_shift_up(T value, int distance) {
  return CUCIM_WAVE_CALL(__shfl_up, value, distance);
}

template <class T>
__device__ __forceinline__ T wave_shift_down(T value, int distance) {
  return CUCIM_WAVE_CALL(__shfl_down, value, distance);
}

template <class T>
__device__ __forceinline__ T wave_swap(T value, int lane_xor) {
  return CUCIM_WAVE_CALL(__shfl_xor, value, lane_xor);
}

__device__ __forceinline__ u64 wave_ballot(bool vote) { return CUCIM_WAVE_CALL(__ballot, vote); }

template <class T>
struct PrefixSum {
  T before;  // over the threads in front of this one
  T total;
};

// Every thread of the block must call this. Their number is a multiple of 64, and is `Threads`
// unless the launch chooses it.
template <int Threads, class T>
__device__ PrefixSum<T> block_prefix_sum(T value, int threads = Threads) {
  __shared__ T wave_totals[Threads / kWaveSize];
  const int lane = lane_in_wave(), wave = thread_in_block() / kWaveSize;
  T running = value;
  for (int distance = 1; distance < kWaveSize; distance *= 2) {
    const T below = wave_shift_up(running, distance);
    if (lane >= distance) running += below;
  }
  __syncthreads();  // an earlier call may still be reading the totals
  if (lane == kWaveSize - 1) wave_totals[wave] = running;
  __syncthreads();
  PrefixSum<T> sum = {T(running - value), T(0)};
#ifndef CUCIM_NVIDIA
#pragma unroll 1  // unrolled, it takes so many of AMD's scalar registers that index_jpeg spills
#endif
  for (int other = 0; other < threads / kWaveSize; ++other) {
    if (other < wave) sum.before += wave_totals[other];
    sum.total += wave_totals[other];
  }
  return sum;
}

// The shared memory that the launch asked for, aligned to 16 bytes.
template <class T>
__device__ __forceinline__ T* dynamic_shared() {
#ifdef CUCIM_EMULATED_WAVE_SIZE
  return static_cast<T*>(emulator::device->dynamic_shared);
#else
  extern __shared__ uint4 dynamic_shared_memory[];
  return reinterpret_cast<T*>(dynamic_shared_memory);
#endif
}

// Half precision for storage only: arithmetic converts to float.
struct f16 {
  f16() = default;
#ifdef CUCIM_NVIDIA
  u16 bits;
  __device__ explicit f16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  __device__ operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
#else
  _Float16 stored;
  __device__ explicit f16(float value) : stored(static_cast<_Float16>(value)) {}
  __device__ operator float() const { return static_cast<float>(stored); }
#endif
};
