// Second stage of JPEG 2000 decoding: one thread block turns a code block's bit planes into
// coefficients (T.800, annex E).

#include "jpeg2000/abi.cuh"

// In halves of a quantiser step. What the stream left out is taken to be half its range.
__device__ __forceinline__ int coefficient_at(const QuantisedBlock& block, int x, int y) {
  const BitPlanes& bits = block.bits;
  if (bits.passes == 0) return 0;
  const u16* const cells = bits.cells + y / kCellSide * bits.cells_across() + x / kCellSide;
  const int place = x % 2 * 8 + x / 2 % 2 * 4 + y % kCellSide;
  int magnitude = 0;
  for (int plane = 1; plane <= bits.planes(); ++plane) {
    magnitude = 2 * magnitude + (cells[plane * bits.cell_count()] >> place & 1);
  }
  if (magnitude == 0) return 0;
  const bool missed_last_refinement = bits.passes % 3 == 2 && magnitude > 1;
  const int halves = (2 * magnitude + 1 + missed_last_refinement) << block.lowest_plane;
  return cells[0] >> place & 1 ? -halves : halves;
}

extern "C" __global__ void __launch_bounds__(kDequantiseThreads)
    dequantise(const QuantisedBlock* blocks) {
  const QuantisedBlock block = blocks[blockIdx.x];
  const u32 width = block.bits.width;
  for (u32 i = threadIdx.x; i < width * block.bits.height; i += kDequantiseThreads) {
    const u32 x = i % width, y = i / width;
    const int halves = coefficient_at(block, x, y);
    block.target.corner[y * block.target.row_step + x * block.target.column_step] =
        block.half_step == 0 ? halves / 2 : __float_as_int(float(halves) * block.half_step);
  }
}
