// Mean squared differences between pixels some steps apart, in each square of a batch of blocks.

constexpr int kSquare = 32, kLags = 5, kThreads = 256;

struct Blocks {
  i64 squares_across, bin, channels, channel;
};

// A block of threads takes one square, whose pixels are each the mean of bin x bin samples.
template <class T>
__global__ void square_differences(const T* samples, Blocks blocks, Pixel<i64, kLags> lags,
                                   float* means) {
  __shared__ float square[kSquare][kSquare + 1];
  const i64 side = blocks.squares_across * kSquare * blocks.bin;
  const i64 left = block_index() % blocks.squares_across * kSquare;
  const i64 top = block_index() / blocks.squares_across * kSquare;
  const int bin = int(blocks.bin);
  for (int i = threadIdx.x; i < kSquare * kSquare; i += kThreads) {
    const int x = i % kSquare, y = i / kSquare;
    const T* first = samples + ((top + y) * side + left + x) * bin * blocks.channels;
    float sum = 0;
    for (int row = 0; row < bin; ++row) {
      for (int column = 0; column < bin; ++column) {
        sum += float(first[(row * side + column) * blocks.channels + blocks.channel]);
      }
    }
    square[y][x] = sum / (bin * bin);
  }
  __syncthreads();
  for (int n = 0; n < kLags; ++n) {
    const int lag = int(lags[n]);
    float sum = 0;
    for (int i = threadIdx.x; i < kSquare * (kSquare - lag); i += kThreads) {
      const int line = i % kSquare, at = i / kSquare;
      const float across = square[line][at + lag] - square[line][at];
      const float down = square[at + lag][line] - square[at][line];
      sum += across * across + down * down;
    }
    const float total = block_prefix_sum<kThreads>(sum).total;
    if (threadIdx.x == 0) {
      means[i64(block_index()) * kLags + n] = total / (2 * kSquare * (kSquare - lag));
    }
  }
}
