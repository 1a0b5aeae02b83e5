// The thinning of Lee, Kashyap and Chu (1994). The voxels of one border that could go are found at
// once. Then each goes, in raster order, unless its neighbours would fall apart by now.

#include "lattice.cuh"
#include "pointwise.cuh"

constexpr u8 kSolid = 1, kGoing = 2, kStaying = 3;
constexpr int kCentre = 13;

// A 3 by 3 by 3 block as bits in raster order.
struct Block {
  static constexpr u32 kAll = (1u << 27) - 1, kMiddle = 1u << kCentre;
  static constexpr u32 kFirstColumns = 0111111111, kFirstRows = 0007007007;
  u32 bits;  // without the middle

  static __device__ u32 widened(u32 set) {
    set |= (set & ~kFirstColumns) >> 1 | (set & ~(kFirstColumns << 2)) << 1;
    set |= (set & ~kFirstRows) >> 3 | (set & ~(kFirstRows << 6)) << 3;
    return (set | set >> 9 | set << 9) & kAll;
  }

  __device__ bool hangs_together() const {
    u32 reached = bits & -bits;
    for (u32 before = 0; reached != before;) reached = widened(before = reached) & bits;
    return reached == bits;
  }

  // The corners less the edges plus the faces that the middle voxel shares with others come to 1.
  __device__ bool keeps_euler_number() const {
    constexpr u32 kCorners = 0505000505, kEdges = 0252505252, kFaces = 0020252020;
    u32 shared = bits;
    shared |= (shared & kFirstColumns << 1) * 5 >> 1;
    shared |= (shared & kFirstRows << 3) >> 3 | (shared & kFirstRows << 3) << 3;
    shared |= (shared & 0777000) >> 9 | (shared & 0777000) << 9;
    return __popc(shared & kCorners) + __popc(shared & kFaces) - __popc(shared & kEdges) == 1;
  }
};

template <class IsThere>
__device__ __forceinline__ Block block_at(const Lattice<3>& lattice, i64 index, IsThere is_there) {
  const Coordinates<3> here = lattice.point(index);
  Block block = {0};
#pragma unroll
  for (int bit = 0; bit < 27; ++bit) {
    const int step[] = {bit / 9 - 1, bit / 3 % 3 - 1, bit % 3 - 1};
    const i64 other = bit == kCentre ? -1 : lattice.inside(here, step);
    if (other >= 0) block.bits |= u32(is_there(other, bit)) << bit;
  }
  return block;
}

// `outwards` is the step to the side that must be empty.
__global__ void find_candidates(const u8* __restrict__ before, Lattice<3> lattice,
                                Pixel<int, 3> outwards, u8* __restrict__ state, int* found) {
  const auto is_left = [&](i64 index, int = 0) { return before[index] % 2; };
  for (const i64 index : Share{lattice.count()}) {
    state[index] = is_left(index);
    if (!is_left(index)) continue;
    const i64 beyond = lattice.inside(lattice.point(index), outwards.samples);
    if (beyond >= 0 && is_left(beyond)) continue;
    const Block block = block_at(lattice, index, is_left);
    if (__popc(block.bits) > 1 && block.keeps_euler_number() && block.hangs_together()) {
      state[index] = kGoing;
      *found = 1;  // the first one will surely go
    }
  }
}

// A decision depends on earlier ones alone, so deciding again until none changes gives the serial
// result.
__global__ void reconsider(u8* state, Lattice<3> lattice, int* changed) {
  for (const i64 index : Share{lattice.count()}) {
    if (state[index] < kGoing) continue;
    const Block block = block_at(lattice, index, [&](i64 other, int bit) {
      return state[other] && !(bit < kCentre && state[other] == kGoing);
    });
    const u8 verdict = block.hangs_together() ? kGoing : kStaying;
    if (verdict == state[index]) continue;
    state[index] = verdict;
    *changed = 1;
  }
}

struct IsLeft {
  __device__ bool operator()(u8 state) const { return state % 2; }
};
