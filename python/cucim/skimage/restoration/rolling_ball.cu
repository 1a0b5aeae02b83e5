// Erosion by a surface that is not flat, on an image with a margin of infinity.

#include "lattice.cuh"
#include "pointwise.cuh"

constexpr int kBallThreads = 256;
constexpr int kBallColumns = 4, kBallChunk = 8;

// Takes an index into the padded image. NaN becomes infinity too.
template <class T, int N>
struct InfinityAround {
  const T* image;
  Lattice<N> lattice, padded;
  Coordinates<N> margins;

  __device__ double operator()(i64 index) const {
    int step[N];
    for (int axis = 0; axis < N; ++axis) step[axis] = -margins[axis];
    const i64 at = lattice.inside(padded.point(index), step);
    return at < 0 ? infinity() : fmin(convert<double>(image[at]), double(infinity()));
  }
};

// The surface's points come in chunks, in the order of their `drops` below its apex. Once the
// image's least value plus the drop cannot beat what has been found, nothing later can.
template <class F, int N>
__global__ void __launch_bounds__(kBallThreads)
    roll_ball(const F* __restrict__ padded, F* __restrict__ out, i64 size,
              const Coordinates<N> shape, const Coordinates<N> strides,
              const i64* __restrict__ steps, const F* __restrict__ drops, i64 count,
              const F* least_value) {
  const i64 first = i64(block_index()) * kBallColumns * 256 + threadIdx.x;
  const F floor = *least_value;
  const F* corners[kBallColumns];
  F found[kBallColumns];
#pragma unroll
  for (int i = 0; i < kBallColumns; ++i) {
    const Coordinates<N> position = unravel(min(first + i * 256, size - 1), shape);
    corners[i] = padded;
    for (int axis = 0; axis < N; ++axis) corners[i] += position[axis] * strides[axis];
    found[i] = infinity();
  }
  for (i64 chunk = 0; chunk < count; chunk += kBallChunk) {
    bool may_fall = false;
#pragma unroll
    for (int i = 0; i < kBallColumns; ++i) may_fall |= floor + drops[chunk] < found[i];
    if (!may_fall) break;
#pragma unroll
    for (int j = 0; j < kBallChunk; ++j) {
#pragma unroll
      for (int i = 0; i < kBallColumns; ++i) {
        found[i] = fmin(found[i], corners[i][steps[chunk + j]] + drops[chunk + j]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kBallColumns; ++i) {
    if (first + i * 256 < size) out[first + i * 256] = found[i];
  }
}
