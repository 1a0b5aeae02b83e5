// First stage of JPEG 2000 decoding: one thread decodes one code block into bit planes (T.800,
// annex D). A cell's coefficients are bits of one word, a byte for each column, so that a pass
// finds those it has to code in a few steps, and the lowest bit is always the next in the scan.

#include "jpeg2000/mq_decoder.cuh"

constexpr u32 kRows = 0x0F0F0F0F, kTopRow = 0x01010101;

// Two sets of a cell's coefficients, in the low and the high halves of the bytes.
struct SetPair {
  u32 packed;

  __device__ u32 first() const { return packed & kRows; }
  __device__ u32 second() const { return packed >> 4 & kRows; }
  static __device__ SetPair of(u32 first, u32 second) { return {first | second << 4}; }
};

// Interleaved by thread, so that neighbouring threads use neighbouring banks.
struct SharedState {
  BlockTables tables;
  MqState contexts[kContexts][kMostBlocksSideBySide];
  SetPair significant_and_negative[kMostCells][kMostBlocksSideBySide];
  SetPair marked_and_refined[kMostCells][kMostBlocksSideBySide];
};

// A set over a cell and its border: six columns of six bits. The 3 x 3 neighbourhood of the
// cell's coefficient at bit n starts at bit n.
class Surroundings {
 public:
  static __device__ u32 with_border_rows(u32 above, u32 rows, u32 below) {
    return (above >> 3 & kTopRow) | rows << 1 | (below & kTopRow) << 5;
  }

  __device__ void move_right(u32 cell, u32 next_cell) {
    bits_ = (bits_ >> 32 & 0xFF) | u64(cell) << 8 | u64(next_cell) << 40;
  }

  __device__ u32 own() const { return u32(bits_ >> kCentre) & kRows; }
  __device__ void add(int place, u32 bit) { bits_ |= u64(bit << kCentre) << place; }

  // The product moves three columns of three bits next to each other.
  __device__ u32 around(int place) const {
    return (u32(bits_ >> place) & 0x070707) * (1 << 29 | 1 << 18 | 1 << 7) >> 23;
  }
  __device__ bool is_empty_around_column(int place) const { return !(bits_ >> place & 0x3F3F3F); }

  // The cell's coefficients that have a member among their eight neighbours.
  __device__ u32 touched() const {
    const u64 above_or_below = bits_ | bits_ >> 2, beside = above_or_below | bits_ >> 1;
    return u32(beside | above_or_below >> 8 | beside >> 16) & kRows;
  }

 private:
  static constexpr int kCentre = 9;
  u64 bits_ = 0;
};

struct Cell {
  Surroundings significant, negative;
  u32 inside;  // the block
  // Of an insignificant coefficient, that this plane has coded it; of a significant one, its bit.
  u32 marked;
  u32 refined;
};

__device__ __forceinline__ int first_of(u32 set) { return __ffs(set) - 1; }

// As BitPlanes keeps a cell.
__device__ __forceinline__ u16 folded(u32 set) { return u16(set | set >> 12); }

class BlockDecoder {
 public:
  __device__ BlockDecoder(const CodedBlock& block, SharedState& shared)
      : bits_(block.bits),
        shared_(shared),
        significance_contexts_(shared.tables.significance[block.orientation]),
        mq_(block.bytes, block.byte_count, shared.tables, &shared.contexts[0][threadIdx.x]) {}

  __device__ void decode() {
    const int cell_count = bits_.cell_count();
    for (int cell = 0; cell < cell_count; ++cell) values(cell) = progress(cell) = {0};

    u16* plane = bits_.cells;
    for (int pass = 0; pass < bits_.passes; ++pass) {
      if (pass % 3 == 1) for_each_cell([&](Cell& cell) { propagate(cell); });
      if (pass % 3 == 2) for_each_cell([&](Cell& cell) { refine(cell); });
      if (pass % 3 == 0) for_each_cell([&](Cell& cell) { clean_up(cell); });
      if (pass % 3 != 0 && pass + 1 < bits_.passes) continue;
      plane += cell_count;
      for (int cell = 0; cell < cell_count; ++cell) {
        plane[cell] = folded(progress(cell).first() & values(cell).first());
        progress(cell) = SetPair::of(0, progress(cell).second());
      }
    }
    for (int cell = 0; cell < cell_count; ++cell) bits_.cells[cell] = folded(values(cell).second());
  }

 private:
  struct TallCell {
    u32 significant, negative;
  };

  __device__ SetPair& values(int cell) {
    return shared_.significant_and_negative[cell][threadIdx.x];
  }
  __device__ SetPair& progress(int cell) { return shared_.marked_and_refined[cell][threadIdx.x]; }

  __device__ __forceinline__ TallCell tall_cell(int cell) {
    const int across = bits_.cells_across();
    const SetPair above = cell >= across ? values(cell - across) : SetPair{0}, rows = values(cell);
    const SetPair below = cell + across < bits_.cell_count() ? values(cell + across) : SetPair{0};
    return {Surroundings::with_border_rows(above.first(), rows.first(), below.first()),
            Surroundings::with_border_rows(above.second(), rows.second(), below.second())};
  }

  template <class Pass>
  __device__ __forceinline__ void for_each_cell(Pass pass) {
    int index = 0;
    for (int rows_left = bits_.height; rows_left > 0; rows_left -= kCellSide) {
      const u32 rows = kTopRow * ((1 << min(rows_left, kCellSide)) - 1);
      Cell cell;
      TallCell ahead = tall_cell(index);
      for (int columns_left = bits_.width; columns_left > 0; columns_left -= kCellSide, ++index) {
        const TallCell here = ahead;
        ahead = columns_left > kCellSide ? tall_cell(index + 1) : TallCell{0, 0};
        cell.significant.move_right(here.significant, ahead.significant);
        cell.negative.move_right(here.negative, ahead.negative);
        cell.inside = rows >> 8 * max(0, kCellSide - columns_left);
        cell.marked = progress(index).first();
        cell.refined = progress(index).second();
        pass(cell);
        values(index) = SetPair::of(cell.significant.own(), cell.negative.own());
        progress(index) = SetPair::of(cell.marked, cell.refined);
      }
    }
  }

  __device__ __forceinline__ void make_significant(Cell& cell, int place) {
    const u32 rule = shared_.tables.signs[(cell.negative.around(place) & kNearNeighbours) |
                                          (cell.significant.around(place) & kNearNeighbours) >> 1];
    cell.negative.add(place, mq_.decode(rule / 2) ^ rule % 2);
    cell.significant.add(place, 1);
    cell.marked |= 1u << place;
  }

  // Codes the insignificant coefficients that have a significant neighbour.
  __device__ __forceinline__ void propagate(Cell& cell) {
    constexpr u32 kLaterNeighbours = 1 << 1 | 7 << 7;  // the one below, and three to the right
    const u32 open = cell.inside & ~cell.significant.own();
    for (u32 waiting = open & cell.significant.touched(); waiting;) {
      const int place = first_of(waiting);
      waiting &= waiting - 1;
      cell.marked |= 1u << place;
      if (!mq_.decode(significance_contexts_[cell.significant.around(place)])) continue;
      make_significant(cell, place);
      waiting |= kLaterNeighbours << place & open;
    }
  }

  // Codes the coefficients that were significant before this plane.
  __device__ __forceinline__ void refine(Cell& cell) {
    const u32 old = cell.significant.own() & ~cell.marked, crowded = cell.significant.touched();
    for (u32 waiting = old; waiting; waiting &= waiting - 1) {
      const u32 bit = waiting & -waiting;
      const u32 context = cell.refined & bit ? kLaterRefinementContext
                          : crowded & bit    ? kCrowdedRefinementContext
                                             : kLoneRefinementContext;
      if (mq_.decode(context)) cell.marked |= bit;
    }
    cell.refined |= old;
  }

  // Codes all the others. A whole column with nothing around it is first coded as one run.
  __device__ __forceinline__ void clean_up(Cell& cell) {
    const u32 run_starts = cell.inside >> 3 & kTopRow;
    for (u32 waiting = cell.inside & ~cell.significant.own() & ~cell.marked; waiting;) {
      int place = first_of(waiting);
      const bool is_run = run_starts >> place & 1 && cell.significant.is_empty_around_column(place);
      const u32 context = significance_contexts_[cell.significant.around(place)];
      if (!mq_.decode(is_run ? kRunContext : context)) {
        waiting &= ~((is_run ? 0xFu : 1u) << place);
        continue;
      }
#pragma unroll 1
      for (int weight = is_run ? 2 : 0; weight > 0; --weight) {
        place += weight * mq_.decode(kUniformContext);
      }
      make_significant(cell, place);
      waiting &= ~1u << place;
    }
  }

  const BitPlanes bits_;
  SharedState& shared_;
  const u8* significance_contexts_;
  MqDecoder mq_;
};

extern "C" __global__ void __launch_bounds__(kMostBlocksSideBySide)
    decode_code_blocks(const CodedBlock* blocks, u32 block_count, const BlockTables* tables) {
  __shared__ SharedState shared;
  for (u32 i = threadIdx.x; i < sizeof(BlockTables) / sizeof(uint4); i += blockDim.x) {
    reinterpret_cast<uint4*>(&shared.tables)[i] = reinterpret_cast<const uint4*>(tables)[i];
  }
  __syncthreads();
  const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < block_count) BlockDecoder(blocks[index], shared).decode();
}
