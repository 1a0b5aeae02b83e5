// Layer normalisation of rows in half precision, which reads and writes each value once.

constexpr int kAtOnce = 8;  // values in one load

template <class T>
struct alignas(16) Piece {
  T values[kAtOnce];
};

__device__ float wave_sum(float value) {
  for (int distance = kWaveSize / 2; distance > 0; distance /= 2)
    value += wave_swap(value, distance);
  return value;
}

// Each row has `shift` added first. A wave holds one row at a time in its registers.
template <int Width>
__global__ void normalise_rows(const Piece<f16>* rows, const Piece<float>* shift,
                               const Piece<f16>* gain, const Piece<f16>* bias, Piece<f16>* result,
                               i64 count, i64 rows_in_block, float epsilon) {
  constexpr int kPieces = Width / kAtOnce, kTurns = (kPieces + kWaveSize - 1) / kWaveSize;
  const i64 first = block_index() * rows_in_block, end = least(first + rows_in_block, count);
  for (i64 row = first + threadIdx.x / kWaveSize; row < end; row += blockDim.x / kWaveSize) {
    Piece<float> own[kTurns];
    const auto for_each_piece = [&](auto visit) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const int at = turn * kWaveSize + lane_in_wave();
        if (at < kPieces) visit(own[turn].values, at);
      }
    };
    float sum = 0, squares = 0;
    for_each_piece([&](float* values, int at) {
      const Piece<f16> stored = rows[row * kPieces + at];
      const Piece<float> added = shift[at];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) sum += values[i] = stored.values[i] + added.values[i];
    });
    const float mean = wave_sum(sum) / Width;
    for_each_piece([&](float* values, int) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) values[i] -= mean, squares += values[i] * values[i];
    });
    const float scale = 1 / sqrt(wave_sum(squares) / Width + epsilon);
    for_each_piece([&](float* values, int at) {
      const Piece<f16> gains = gain[at], biases = bias[at];
      Piece<f16> piece;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        piece.values[i] = f16(values[i] * scale * gains.values[i] + biases.values[i]);
      result[row * kPieces + at] = piece;
    });
  }
}
