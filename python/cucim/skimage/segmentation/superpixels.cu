// SLIC (Achanta and others, IEEE PAMI 34(11), 2012). Images have three axes and then channels.
//
// It is k-means in space and colour, in which a centre competes only for the pixels near it. Here
// each pixel looks for its centre, in the cells of a grid around it, so no two threads write one
// pixel. Clusters can come out in pieces: the second half of the file lets each small piece join a
// neighbour.

#include "lattice.cuh"
#include "order_keys.cuh"

// A centre is its position and then its colour. Those in one cell of a grid form a linked list.
template <class F>
struct Centres {
  F* records;
  i64 channels;
  u32 *heads, *links;  // hold a centre's number plus 1, or 0 at the end of a list
  Coordinates<3> step, cells;
  F* widest;  // for each, the greatest squared colour distance so far; null unless SLIC-zero

  __device__ F* record(u32 label) const { return records + (label - 1) * (3 + channels); }

  __device__ F colour_distance(u32 label, const F* pixel) const {
    const F* colour = record(label) + 3;
    F sum = 0;
    for (int c = 0; c < channels; ++c) sum += (pixel[c] - colour[c]) * (pixel[c] - colour[c]);
    return sum;
  }
};

// `positions` and `colours` have a row of `count` values for each axis and channel.
template <class F>
__global__ void move_centres(Centres<F> centres, const i64* labels, const double* positions,
                             const double* colours, i64 count) {
  for (const i64 i : Share{count}) {
    const u32 label = labels ? labels[i] : i + 1;
    F* record = centres.record(label);
    i64 cell = 0;
    for (int axis = 0; axis < 3; ++axis) {
      record[axis] = positions[axis * count + i];
      const i64 last = centres.cells[axis] - 1;
      cell = cell * centres.cells[axis] + min(i64(record[axis]) / centres.step[axis], last);
    }
    for (int c = 0; c < centres.channels; ++c) record[3 + c] = colours ? colours[c * count + i] : 0;
    centres.links[label - 1] = atomicExch(centres.heads + cell, label);
  }
}

template <class F>
struct Metric {
  F spacing[3], spatial_weight;
  bool with_colour;
};

// A centre competes for the pixels within two steps of it. The lowest number wins a tie.
template <class F>
__global__ void assign_pixels(const F* __restrict__ image, const bool* __restrict__ mask,
                              Lattice<3> lattice, const Centres<F> centres, const Metric<F> metric,
                              int* labels) {
  for (const i64 index : Share{lattice.count()}) {
    if (mask && !mask[index]) continue;
    const Coordinates<3> here = lattice.point(index);
    F nearest = highest<F>();
    u32 winner = 0;
    const auto compete = [&](u32 label) {
      const F* centre = centres.record(label);
      F distance = 0;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        const F gap = metric.spacing[axis] * (centre[axis] - F(int(here[axis])));
        distance += gap * gap;
      }
      distance *= metric.spatial_weight;
      if (distance > nearest) return;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        const F reach = F(2 * int(centres.step[axis])), next = F(int(here[axis]) + 1);
        if (centre[axis] - reach >= next || centre[axis] + reach + 1 < next) return;
      }
      if (metric.with_colour) {
        const F colour = centres.colour_distance(label, image + index * centres.channels);
        distance += centres.widest ? colour / centres.widest[label - 1] : colour;
      }
      if (distance < nearest || (distance == nearest && label < winner)) {
        nearest = distance;
        winner = label;
      }
    };
    // Its former centre is a likely winner, against which most others fail at once.
    if (labels[index]) compete(labels[index]);
    int low[3], high[3];
    for (int axis = 0; axis < 3; ++axis) {
      const int cell = u32(here[axis]) / u32(centres.step[axis]);
      low[axis] = max(cell - 2, 0);
      high[axis] = min(cell + 2, int(centres.cells[axis]) - 1);
    }
    for (int z = low[0]; z <= high[0]; ++z) {
      for (int y = low[1]; y <= high[1]; ++y) {
        const u32* heads = centres.heads + (z * centres.cells[1] + y) * centres.cells[2];
        for (int x = low[2]; x <= high[2]; ++x) {
          for (u32 label = heads[x]; label; label = centres.links[label - 1]) compete(label);
        }
      }
    }
    if (winner) labels[index] = winner;
  }
}

template <class F>
__global__ void widen_colours(const F* image, const int* labels, i64 count, Centres<F> centres) {
  using Bits = Choose<sizeof(F) == 4, u32, u64>;  // of positive floats, they sort as those do
  for (const i64 index : Share{count}) {
    if (!labels[index]) continue;
    const F distance = centres.colour_distance(labels[index], image + index * centres.channels);
    F* widest = centres.widest + labels[index] - 1;
    if (!(distance > load_fresh(widest))) continue;
    atomicMax(reinterpret_cast<Bits*>(widest), Order<F>::template same_bits<Bits>(distance));
  }
}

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

constexpr int kSearchThreads = 64, kSides = 6;

// A block searches a piece breadth first, and fills its queue in the order that one thread would.
struct Search {
  int* pieces;
  Lattice<3> lattice;
  const u32 *sizes, *inverted_firsts;
  const i64* queue_ends;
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
    u32* queue = queues + queue_ends[piece - 1];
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
    cut_pieces(const Search search, const i64* chosen, u32 limit) {
  const int piece = chosen[blockIdx.x];
  const u32* queue = search.run(piece, limit, [](u64, int) {});
  for (u32 i = threadIdx.x; i < limit; i += kSearchThreads) search.pieces[queue[i]] = -piece;
}

// Each chosen piece joins the earlier piece that its search meets last. It passes over those whose
// `labels` so far are the one that it would get by staying alone.
__global__ void __launch_bounds__(kSearchThreads)
    join_pieces(const Search search, const i64* chosen, const i64* labels, const i64* own_labels,
                u32* parents) {
  __shared__ u64 last_turn;
  const int piece = chosen[blockIdx.x];
  if (threadIdx.x == 0) last_turn = 0;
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
