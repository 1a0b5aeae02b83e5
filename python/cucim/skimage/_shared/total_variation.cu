// Chambolle's iteration for total variation (Journal of Mathematical Imaging and Vision 20, 2004).
// Its dual field has a plane for each axis, and the estimate is the image less the field's
// divergence. A null field is all zeros.

#include "pointwise.cuh"

template <class F, int N>
struct Variation {
  const F* image;
  Coordinates<N> shape, strides;
  i64 size;
  F weight;

  // What the field adds to the image, at a pixel whose axes in `has_before` are past their start.
  __device__ __forceinline__ F correction(const F* field, i64 index, u32 has_before) const {
    if (!field) return 0;
    F sum = 0;
#pragma unroll
    for (int axis = 0; axis < N; ++axis) sum -= field[axis * size + index];
#pragma unroll
    for (int axis = 0; axis < N; ++axis) {
      const bool counts = has_before >> axis & 1;
      const F before = field[axis * size + index - (counts ? strides[axis] : 0)];
      sum += counts ? before : 0;
    }
    return sum;
  }

  static __device__ __forceinline__ u32 axes_past_start(const Coordinates<N>& position) {
    u32 flags = 0;
#pragma unroll
    for (int axis = 0; axis < N; ++axis) flags |= u32(position[axis] > 0) << axis;
    return flags;
  }

  // Moves `field` along the gradient of the estimate that `guide` gives. Returns the pixel's
  // energy.
  __device__ __forceinline__ F step(const F* __restrict__ field, const F* __restrict__ guide,
                                    F* __restrict__ next, i64 index) const {
    constexpr F kStep = 0.5 / N;
    const Coordinates<N> position = unravel(index, shape);
    const u32 has_before = axes_past_start(position);
    const F change = correction(guide, index, has_before), estimate = image[index] + change;
    F slope[N], old[N], squares = 0;
#pragma unroll
    for (int axis = 0; axis < N; ++axis) {
      const bool has_after = position[axis] + 1 < shape[axis];
      const i64 after = index + (has_after ? strides[axis] : 0);
      const F beside = image[after] + correction(guide, after, has_before | u32(has_after) << axis);
      slope[axis] = has_after ? beside - estimate : 0;
      squares += slope[axis] * slope[axis];
      old[axis] = field ? field[axis * size + index] : 0;
    }
    const F length = sqrt(squares), shrink = 1 / (1 + length * (kStep / weight));
#pragma unroll
    for (int axis = 0; axis < N; ++axis) {
      next[axis * size + index] = (old[axis] - kStep * slope[axis]) * shrink;
    }
    return change * change + weight * length;
  }
};

// Kept on the GPU, so that steps can be enqueued without waiting to hear whether they are needed.
struct Progress {
  double first_energy, last_energy;
  i64 steps, is_settled;
};

constexpr int kVariationRuns = 8;

// `progress` and `energies`, which gets a sum for each block, may be null.
template <class F, int N>
__global__ void __launch_bounds__(kPointwiseThreads)
    step_variation(const Variation<F, N> variation, const F* field, const F* guide, F* next,
                   const Progress* progress, double* energies) {
  if (progress && progress->is_settled) return;
  const i64 first = i64(blockIdx.x) * kVariationRuns * kPointwiseThreads + threadIdx.x;
  F energy = 0;
#pragma unroll 2
  for (int run = 0; run < kVariationRuns; ++run) {
    const i64 index = first + run * kPointwiseThreads;
    if (index < variation.size) energy += variation.step(field, guide, next, index);
  }
  if (!energies) return;
  Accumulator<Sum, double, 1> share;
  share.add(energy);
  share.store_block_result(energies + blockIdx.x);
}

// One block. The iteration has settled when the energy changes by less than a share of the first.
__global__ void __launch_bounds__(kPointwiseThreads)
    judge_variation(const double* energies, i64 count, double tolerance, Progress* progress,
                    i32* goes_on) {
  __shared__ double energy;
  if (progress->is_settled) return;
  Accumulator<Sum, double, 1> share;
#pragma unroll 8
  for (i64 i = threadIdx.x; i < count; i += kPointwiseThreads) share.add(energies[i]);
  share.store_block_result(&energy);
  if (threadIdx.x != 0) return;
  if (progress->steps++ == 0) {
    progress->first_energy = energy;
  } else {
    progress->is_settled =
        fabs(progress->last_energy - energy) < tolerance * progress->first_energy;
  }
  progress->last_energy = energy;
  *goes_on = !progress->is_settled;
}

template <class F, int N>
__global__ void estimate_variation(const Variation<F, N> variation, const F* field, F* out) {
  const i64 index = global_thread();
  if (index >= variation.size) return;
  const u32 has_before = variation.axes_past_start(unravel(index, variation.shape));
  out[index] = variation.image[index] + variation.correction(field, index, has_before);
}
