#pragma once

// Of this lane's value and those below it, which are at most `Lanes`.
template <int Lanes = kWaveSize, class T>
__device__ __forceinline__ T sum_up_to_lane(T value) {
#pragma unroll
  for (int distance = 1; distance < Lanes; distance *= 2) {
    const T below = wave_shift_up(value, distance);
    if (lane_in_wave() >= distance) value += below;
  }
  return value;
}

// Like block_prefix_sum(), for a block of many waves, where its loop over them would cost
// registers.
template <int Threads, class T>
__device__ __forceinline__ PrefixSum<T> sum_over_threads(T value) {
  constexpr int kWaves = Threads / kWaveSize;
  __shared__ T wave_totals[kWaves];
  const int wave = threadIdx.x / kWaveSize;
  const T in_wave = sum_up_to_lane(value);
  __syncthreads();  // an earlier call may still be reading the totals
  if (lane_in_wave() == kWaveSize - 1) wave_totals[wave] = in_wave;
  __syncthreads();
  const T own_total = wave_totals[lane_in_wave() % kWaves],
          waves = sum_up_to_lane<kWaves>(own_total);
  return {wave_read(waves - own_total, wave) + in_wave - value, wave_read(waves, kWaves - 1)};
}
