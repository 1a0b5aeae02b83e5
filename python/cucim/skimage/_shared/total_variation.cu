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

  // What the field adds to the image, at a run of pixels along the last axis. The first of them is
  // past the start of the axes in `has_before`.
  template <int Run>
  __device__ __forceinline__ Wide<F, Run> correction(const F* field, i64 index,
                                                     u32 has_before) const {
    Wide<F, Run> sums = {}, own;
    if (!field) return sums;
#pragma unroll
    for (int axis = 0; axis < N; ++axis) {
      own = load_wide<Run>(field + axis * size + index);
#pragma unroll
      for (int i = 0; i < Run; ++i) sums[i] -= own[i];
    }
#pragma unroll
    for (int axis = 0; axis < N - 1; ++axis) {
      const bool counts = has_before >> axis & 1;
      const auto before =
          load_wide<Run>(field + axis * size + index - (counts ? strides[axis] : 0));
#pragma unroll
      for (int i = 0; i < Run; ++i) sums[i] += counts ? before[i] : 0;
    }
    const bool counts = has_before >> (N - 1);
    const F before = field[(N - 1) * size + index - counts];
#pragma unroll
    for (int i = 0; i < Run; ++i) sums[i] += i > 0 ? own[i - 1] : counts ? before : 0;
    return sums;
  }

  template <int Run>
  __device__ __forceinline__ Wide<F, Run> corrected(i64 index, Wide<F, Run> values) const {
    const Wide<F, Run> samples = load_wide<Run>(image + index);
#pragma unroll
    for (int i = 0; i < Run; ++i) values[i] += samples[i];
    return values;
  }

  static __device__ __forceinline__ u32 axes_past_start(const Coordinates<N>& position) {
    u32 flags = 0;
#pragma unroll
    for (int axis = 0; axis < N; ++axis) flags |= u32(position[axis] > 0) << axis;
    return flags;
  }

  // Moves a run of `field` along the gradient of the estimate that `guide` gives. Returns the
  // run's energy.
  template <int Run>
  __device__ __forceinline__ F step(const F* __restrict__ field, const F* __restrict__ guide,
                                    F* __restrict__ next, i64 index) const {
    constexpr F kStep = 0.5 / N;
    const Coordinates<N> position = unravel(index, shape);
    const u32 has_before = axes_past_start(position);
    const auto change = correction<Run>(guide, index, has_before);
    const auto estimate = corrected(index, change);
    Wide<F, Run> slope[N], moved[N] = {};
#pragma unroll
    for (int axis = 0; axis < N - 1; ++axis) {
      const bool has_after = position[axis] + 1 < shape[axis];
      const i64 after = index + (has_after ? strides[axis] : 0);
      const auto beside =
          corrected(after, correction<Run>(guide, after, has_before | u32(has_after) << axis));
#pragma unroll
      for (int i = 0; i < Run; ++i) slope[axis][i] = has_after ? beside[i] - estimate[i] : 0;
    }
    const bool has_after = position[N - 1] + Run < shape[N - 1];
    const i64 after = index + (has_after ? Run : 0);
    const F beside =
        corrected(after, correction<1>(guide, after, has_before | u32(has_after) << (N - 1)))[0];
#pragma unroll
    for (int i = 0; i < Run - 1; ++i) slope[N - 1][i] = estimate[i + 1] - estimate[i];
    slope[N - 1][Run - 1] = has_after ? beside - estimate[Run - 1] : 0;

#pragma unroll
    for (int axis = 0; axis < N; ++axis) {
      if (field) moved[axis] = load_wide<Run>(field + axis * size + index);
    }
    F energy = 0;
#pragma unroll
    for (int i = 0; i < Run; ++i) {
      F squares = 0;
#pragma unroll
      for (int axis = 0; axis < N; ++axis) squares += slope[axis][i] * slope[axis][i];
      const F length = sqrt(squares), shrink = 1 / (1 + length * (kStep / weight));
#pragma unroll
      for (int axis = 0; axis < N; ++axis)
        moved[axis][i] = (moved[axis][i] - kStep * slope[axis][i]) * shrink;
      energy += change[i] * change[i] + weight * length;
    }
#pragma unroll
    for (int axis = 0; axis < N; ++axis) store_wide<Run>(next + axis * size + index, moved[axis]);
    return energy;
  }
};

// Kept on the GPU, so that steps can be enqueued without waiting to hear whether they are needed.
struct Progress {
  double first_energy, last_energy;
  i64 steps, is_settled;
};

constexpr int kPixelsPerThread = 16;

// `progress` and `energies`, which gets a sum for each block, may be null. The image is aligned for
// runs of `Run` pixels, and so is each row.
template <class F, int N, int Run>
__global__ void __launch_bounds__(kPointwiseThreads)
    step_variation(const Variation<F, N> variation, const F* field, const F* guide, F* next,
                   const Progress* progress, double* energies) {
  if (progress && progress->is_settled) return;
  const i64 first = i64(block_index()) * kPixelsPerThread * kPointwiseThreads + threadIdx.x * Run;
  F energy = 0;
#pragma unroll Run == 1 ? 2 : 1
  for (int done = 0; done < kPixelsPerThread; done += Run) {
    const i64 index = first + done * kPointwiseThreads;
    if (index < variation.size) energy += variation.template step<Run>(field, guide, next, index);
  }
  if (!energies) return;
  Accumulator<Sum, double, 1> share;
  share.add(energy);
  share.store_block_result(energies + block_index());
}

// One block. The iteration has settled when the energy changes by less than a share of the first.
template <class Energy>
__global__ void __launch_bounds__(kPointwiseThreads)
    judge_variation(const Energy* energies, i64 count, double tolerance, Progress* progress,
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
  out[index] =
      variation.image[index] + variation.template correction<1>(field, index, has_before)[0];
}
