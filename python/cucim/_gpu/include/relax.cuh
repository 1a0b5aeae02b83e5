// Applies a rule to each pixel in place, over and over, until none changes. A rule's fixed point is
// unique, so the order in which threads see each other's writes cannot change the result.
// `rule(index, neighbours)` tells whether it changed that pixel, and neighbours(visit) calls
// visit(other_index).

#include "lattice.cuh"

constexpr int kThreads = 256;
constexpr int kTileSide = 32;
constexpr int kRowsPerThread = kTileSide * kTileSide / kThreads;
constexpr int kSweeps = 2 * kTileSide;

template <int N>
struct Neighbourhood {
  Lattice<N> lattice;
  Coordinates<N> reach;
  Steps<N> steps;
  const i64* flat_steps;

  __device__ bool is_interior(const Coordinates<N>& here) const {
    bool interior = true;
    for (int axis = 0; axis < N; ++axis) {
      interior &= here[axis] >= reach[axis] && here[axis] + reach[axis] < lattice.size[axis];
    }
    return interior;
  }

  template <class Visit>
  __device__ __forceinline__ void each(i64 index, bool interior, Visit visit) const {
    const int count = steps.count;
    if (interior) {
#pragma unroll 4
      for (int which = 0; which < count; ++which) visit(index + __ldg(flat_steps + which));
      return;
    }
    const Coordinates<N> here = lattice.point(index);
#pragma unroll 1
    for (int which = 0; which < count; ++which) {
      const i64 other = lattice.inside(here, steps[which]);
      if (other >= 0) visit(other);
    }
  }

  // Slower, but far less to compile.
  template <class Visit>
  __device__ __forceinline__ void each(i64 index, Visit visit) const {
    const Coordinates<N> here = lattice.point(index);
    const bool interior = is_interior(here);
#pragma unroll 1
    for (int which = 0; which < steps.count; ++which) {
      const i64 other = interior ? index + flat_steps[which] : lattice.inside(here, steps[which]);
      if (other >= 0) visit(other);
    }
  }
};

// `tiles` counts tiles on the last two axes. A tile that changes wakes those it `reaches`.
template <class Rule, int N>
__global__ void relax(const Rule rule, const Neighbourhood<N> around, Lattice<N> tiles,
                      Steps<N> reaches, bool all_awake, u8* awake, u8* awake_next, int* changed) {
  if (!all_awake && !awake[block_index()]) return;
  const Coordinates<N> tile = tiles.point(block_index());
  Coordinates<N> here = tile;
  here[N - 2] = tile[N - 2] * kTileSide + threadIdx.x / kTileSide * kRowsPerThread;
  here[N - 1] = tile[N - 1] * kTileSide + threadIdx.x % kTileSide;
  const int no_step[N] = {};
  const i64 top = around.lattice.inside(here, no_step), width = around.lattice.size[N - 1];
  u32 present = 0, interior = 0;
  for (int row = 0; row < kRowsPerThread; ++row, ++here[N - 2]) {
    present |= u32(top >= 0 && here[N - 2] < around.lattice.size[N - 2]) << row;
    interior |= u32(around.is_interior(here)) << row;
  }
  int sweep = 0;
  for (; sweep < kSweeps; ++sweep) {
    bool moved = false;
#pragma unroll 1
    for (int turn = 0; turn < kRowsPerThread; ++turn) {
      const int row = sweep % 2 ? kRowsPerThread - 1 - turn : turn;
      if (!(present >> row & 1)) continue;
      const i64 index = top + row * width;
      moved |= rule(index, [&](auto visit) { around.each(index, interior >> row & 1, visit); });
    }
    if (!__syncthreads_or(moved)) break;
  }
  if (threadIdx.x == 0) awake[block_index()] = 0;
  if (sweep == 0) return;
  *changed = 1;
  for (int which = threadIdx.x; which < reaches.count; which += kThreads) {
    const i64 other = tiles.inside(tile, reaches[which]);
    if (other >= 0) awake_next[other] = 1;
  }
}

// Morphological reconstruction: values rise or fall to their neighbours', as far as their limits.
template <class T, bool Rising>
struct Spread {
  T* values;
  const T* limits;

  static __device__ bool beyond(T a, T b) { return Rising ? a > b : a < b; }

  template <class Neighbours>
  __device__ __forceinline__ bool operator()(i64 index, Neighbours neighbours) const {
    const T own = values[index], limit = limits[index];
    if (!beyond(limit, own)) return false;
    T best = own;
    neighbours([&](i64 other) {
      const T value = values[other];
      if (beyond(value, best)) best = value;
    });
    if (best == own) return false;
    values[index] = beyond(best, limit) ? limit : best;
    return true;
  }
};

// Points each node of a forest further up. Roots point to themselves.
template <class Node>
__global__ void climb(Node* parents, i64 count, int* changed) {
  for (const i64 index : Share{count}) {
    const Node parent = parents[index];
    Node above = parent;
    for (int hop = 0; hop < 16 && parents[above] != above; ++hop) above = parents[above];
    if (above == parent) continue;
    parents[index] = above;
    if (parents[above] != above) *changed = 1;
  }
}
