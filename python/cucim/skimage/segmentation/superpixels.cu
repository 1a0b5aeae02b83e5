// SLIC (Achanta and others, IEEE PAMI 34(11), 2012). Images have three axes and then channels.
//
// It is k-means in space and colour, in which a centre competes only for the pixels near it. Here
// each pixel looks for its centre, in the cells of a grid around it, so no two threads write one
// pixel.

#include "lattice.cuh"
#include "order_keys.cuh"
#include "pointwise.cuh"

// From the range of the image onto 0 to 1.
template <class F>
struct OntoUnit {
  F low, span;
  __device__ F operator()(F value) const { return (value - low) / span; }
};

template <class F>
struct Times {
  F factor;
  __device__ F operator()(F value) const { return value * factor; }
};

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
