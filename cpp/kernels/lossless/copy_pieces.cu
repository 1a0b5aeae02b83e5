// Copies the pieces that Blosc left uncompressed to their places among the expanded ones.

#include "lossless/abi.cuh"

extern "C" __global__ void __launch_bounds__(kCopyThreads) copy_pieces(const Piece* pieces) {
  const Piece& piece = pieces[blockIdx.x];
  const u8* __restrict__ const source = piece.source;
  u8* __restrict__ const target = piece.target;
  const u32 count = piece.source_bytes;
#pragma unroll 8
  for (u32 at = threadIdx.x; at < count; at += kCopyThreads) target[at] = __ldg(source + at);
}
