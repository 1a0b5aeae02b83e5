// Gives each sample of 8 bits the mean of 2 by 2 pixels, with halves rounded up. The source's last
// row and column count twice where it has no more.

extern "C" __global__ void halve(const u8* source, i64 source_width, i64 source_height, u8* target,
                                 i64 width, i64 height, int channels) {
  const i64 x = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (x >= width) return;
  const i64 left = 2 * x * channels, right = min(2 * x + 1, source_width - 1) * channels;
  for (i64 y = blockIdx.y; y < height; y += gridDim.y) {
    const u8* const upper = source + 2 * y * source_width * channels;
    const u8* const lower = source + min(2 * y + 1, source_height - 1) * source_width * channels;
    for (int i = 0; i < channels; ++i) {
      const int sum = upper[left + i] + upper[right + i] + lower[left + i] + lower[right + i];
      target[(y * width + x) * channels + i] = u8((sum + 2) / 4);
    }
  }
}
