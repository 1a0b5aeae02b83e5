// Replaces each RGB colour by its entry in a table of all 2^24.

extern "C" __global__ void recolour(u8* pixels, i64 count, int channels, const u32* table) {
  const i64 stride = i64(gridDim.x) * blockDim.x;
  for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += stride) {
    u8* const pixel = pixels + i * channels;
    const u32 colour = table[pixel[0] | pixel[1] << 8 | pixel[2] << 16];
    pixel[0] = u8(colour), pixel[1] = u8(colour >> 8), pixel[2] = u8(colour >> 16);
  }
}
