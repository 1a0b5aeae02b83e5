// Makes SLIC's clusters connected. A cluster can come out in several pieces: those that are too
// large are cut, and each that is too small joins a neighbour.

#include "lattice.cuh"
#include "scan.cuh"

// Pieces are connected, and numbered from 1 in raster order. Both tables start as zeros.
__global__ void size_pieces(const int* pieces, i64 count, u32* sizes, u32* inverted_firsts) {
  for (const i64 index : Share{count}) {
    const int piece = pieces[index];
    const bool starts = index == 0 || pieces[index - 1] != piece;
    const bool ends = index == count - 1 || pieces[index + 1] != piece;
    if (!piece || !(starts || ends)) continue;
    atomicAdd(sizes + piece, u32((ends ? index + 1 : 0) - (starts ? index : 0)));
    if (starts) atomicMax(inverted_firsts + piece, ~u32(index));
  }
}

// Items of a scan, which numbers the pieces that have from `least` to `most` pixels, lists the
// others, and gives each room for a queue. A weight counts pieces in its low half, and pixels
// above.
struct SortedPieces {
  const u32* sizes;
  i64 least, most;
  u32 *queue_starts, *others, *parents;
  i64* numbers;  // another piece gets the next one's

  __device__ bool fits(i64 piece) const { return sizes[piece] >= least && sizes[piece] <= most; }
  __device__ u64 weight(i64 piece) const {
    return piece == 0 ? 0 : u64(sizes[piece]) << 32 | fits(piece);
  }
  __device__ void take(i64 piece, u64 before) const {
    queue_starts[piece] = before >> 32;
    numbers[piece] = u32(before) + 1;
    parents[piece] = piece;
    if (!fits(piece)) others[piece - 1 - u32(before)] = piece;
  }
};

constexpr int kSearchThreads = 64, kSides = 6;

// A block searches a piece breadth first, and fills its queue in the order that one thread would.
struct Search {
  int* pieces;
  Lattice<3> lattice;
  const u32 *sizes, *inverted_firsts;
  const u32* queue_starts;
  u32 *queues, *claims;  // claims start as zeros

  // Along the last axis first, and forwards first.
  __device__ i64 beside(const Coordinates<3>& here, int side) const {
    int step[3] = {};
    step[2 - side / 2] = side % 2 ? -1 : 1;
    return lattice.inside(here, step);
  }

  // Gives the queue, of at least `wanted` pixels. Calls meet(turn, piece) at other pieces' pixels.
  template <class Meet>
  __device__ __forceinline__ const u32* run(int piece, u32 wanted, Meet meet) const {
    constexpr u32 kQueued = ~0u;
    u32* queue = queues + queue_starts[piece];
    if (threadIdx.x == 0) claims[queue[0] = ~inverted_firsts[piece]] = kQueued;
    __syncthreads();
    for (u32 head = 0, tail = 1; head < tail && tail <= wanted;) {
      const u32 place = head + threadIdx.x, rank = (kSearchThreads - threadIdx.x) * kSides;
      i64 found[kSides];
      const Coordinates<3> here = lattice.point(place < tail ? queue[place] : 0);
#pragma unroll
      for (int side = 0; side < kSides; ++side) {
        found[side] = place < tail ? beside(here, side) : -1;
        if (found[side] < 0) continue;
        const int other = pieces[found[side]];
        if (other == piece) {
          atomicMax(claims + found[side], rank - side);
        } else {
          meet(u64(place) * kSides + side, other);
          found[side] = -1;
        }
      }
      __syncthreads();
      u32 won = 0;
#pragma unroll
      for (int side = 0; side < kSides; ++side) {
        won |= u32(found[side] >= 0 && load_fresh(claims + found[side]) == rank - side) << side;
      }
      const PrefixSum<u32> sum = block_prefix_sum<kSearchThreads>(u32(__popc(won)));
      u32 slot = tail + sum.before;
#pragma unroll
      for (int side = 0; side < kSides; ++side) {
        if (won >> side & 1) claims[queue[slot++] = found[side]] = kQueued;
      }
      head = min(head + kSearchThreads, tail);
      tail += sum.total;
      __syncthreads();
    }
    return queue;
  }
};

// Negates the first `limit` pixels that a search finds of each chosen piece.
__global__ void __launch_bounds__(kSearchThreads)
    cut_pieces(const Search search, const u32* chosen, u32 limit) {
  const int piece = chosen[block_index()];
  const u32* queue = search.run(piece, limit, [](u64, int) {});
  for (u32 i = threadIdx.x; i < limit; i += kSearchThreads) search.pieces[queue[i]] = -piece;
}

// Each chosen piece joins the earlier piece that its search meets last. It passes over those whose
// `labels` so far are the one that it would get by staying alone.
__global__ void __launch_bounds__(kSearchThreads)
    join_pieces(const Search search, const u32* chosen, const i64* labels, const i64* own_labels,
                u32* parents) {
  __shared__ u64 last_turn;
  const int piece = chosen[block_index()];
  if (threadIdx.x == 0) {
    last_turn = 0;
    parents[piece] = piece;
  }
  u64 turn = 0;
  int met = 0;
  search.run(piece, search.sizes[piece], [&](u64 when, int other) {
    if (other == 0 || other > piece || (labels && labels[other] == own_labels[piece])) return;
    turn = when + 1;
    met = other;
  });
  if (turn) atomicMax(&last_turn, turn);
  __syncthreads();
  if (turn && turn == last_turn) parents[piece] = met;
}
