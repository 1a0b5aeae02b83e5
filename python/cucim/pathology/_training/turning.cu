// Flips and turns the patches of a batch, in one pass.

constexpr int kWays = 8;
constexpr int kSide = 32, kRowStep = 8;  // a block takes a square, with kSide by kRowStep threads

// A patch has `planes` squares of `size` pixels, of `Samples` each. Bit 2 of its way swaps the
// axes, and then bit 0 reverses the rows and bit 1 the columns.
template <class T, int Samples>
__global__ void turn_patches(const T* __restrict__ batch, T* __restrict__ out, u32 planes, int size,
                             u64 way_bytes) {
  __shared__ T square[kSide][kSide + 1];
  const int way = u8(way_bytes >> 8 * (blockIdx.x / planes % kWays));
  const int top = blockIdx.z * kSide, left = blockIdx.y * kSide, lane = threadIdx.x;
  const i64 line_step = i64(size) * Samples;
  i64 first = blockIdx.x * line_step * size;
#pragma unroll 1
  for (int sample = 0; sample < Samples; ++sample, ++first) {
#pragma unroll
    for (int step = 0; step < kSide; step += kRowStep) {
      const int line = step + threadIdx.y;
      const int row = way & 4 ? lane : line, column = way & 4 ? line : lane;
      const int down = min(top + row, size - 1), across = min(left + column, size - 1);
      const int y = way & 1 ? size - 1 - down : down, x = way & 2 ? size - 1 - across : across;
      square[row][column] =
          batch[first + (way & 4 ? x : y) * line_step + (way & 4 ? y : x) * Samples];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < kSide; step += kRowStep) {
      const int y = top + step + threadIdx.y, x = left + lane;
      if (y < size && x < size) out[first + y * line_step + x * Samples] = square[y - top][lane];
    }
    __syncthreads();
  }
}
