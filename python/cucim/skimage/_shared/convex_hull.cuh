// Convex hulls: of a whole image from its facets, and of many flat objects at once.

#include "bit_rows.cuh"
#include "lattice.cuh"

// For each row, the first and the last set column; -1 and -1 if it is empty.
__global__ void row_ends(const u8* image, i64 rows, i64 width, Pixel<i64, 2>* ends) {
  for (const i64 row : Share{rows}) {
    Pixel<i64, 2> found = {{-1, -1}};
    for (i64 column = 0; column < width; column += kWordBits) {
      const u32 bits = pack_word(image + row * width + column, width - column);
      if (bits && found[0] < 0) found[0] = column + __ffs(bits) - 1;
      if (bits) found[1] = column + kWordBits - 1 - __clz(bits);
    }
    ends[row] = found;
  }
}

// For each row, the columns from which and up to which normal . x + offset < slack for all facets.
template <int N>
__global__ void cut_rows(const Pixel<double, N + 2>* facets, i64 facet_count, double slack,
                         Lattice<N> rows, i64 width, Pixel<i64, 2>* spans) {
  for (const i64 row : Share{rows.count()}) {
    const Coordinates<N> here = rows.point(row);
    double first = 0, last = width - 1;
    for (i64 which = 0; which < facet_count; ++which) {
      const Pixel<double, N + 2> facet = facets[which];
      double room = -facet[N + 1];
      for (int axis = 0; axis < N; ++axis) room -= facet[axis] * here[axis];
      room += slack;
      if (facet[N] > 0) last = min(last, ceil(room / facet[N]) - 1);
      if (facet[N] < 0) first = max(first, floor(room / facet[N]) + 1);
      if (facet[N] == 0 && room <= 0) last = -1;
    }
    spans[row] = {{convert<i64>(first), convert<i64>(last)}};
  }
}

__global__ void fill_rows(const Pixel<i64, 2>* spans, i64 count, i64 width, bool* out) {
  for (const i64 index : Share{count}) {
    i64 row = index;
    const i64 column = split_off(row, width);
    out[index] = column >= spans[row][0] && column <= spans[row][1];
  }
}

// Calls visit(object, row, column) for the pixels that begin or end a run of a label.
template <class Label, class Visit>
__device__ void each_run_end(const Label* labels, i64 count, i64 width, Visit visit) {
  for (const i64 index : Share{count}) {
    const Label label = labels[index];
    if (!label) continue;
    i64 row = index;
    const i64 column = split_off(row, width);
    if (column == 0 || column == width - 1 || labels[index - 1] != label ||
        labels[index + 1] != label) {
      visit(label - 1, int(row), int(column));
    }
  }
}

template <class Label>
__global__ void bound_objects(const Label* labels, i64 count, i64 width, int* tops, int* bottoms) {
  each_run_end(labels, count, width, [&](i64 object, int row, int) {
    atomicMin(tops + object, row);
    atomicMax(bottoms + object, row);
  });
}

// Each object has a stretch of half-rows, from above its top row to below its bottom row. There
// `edges` holds, in half pixels, the least x on the left and the least -x on the right.
struct Outlines {
  const int* tops;
  const i64* starts;  // of the stretches, and the end of the last
  Pixel<int, 2>* edges;

  // A pixel counts as the diamond of the midpoints of its sides.
  __device__ void add_pixel(i64 object, i64 rows_below_top, int column) const {
    Pixel<int, 2>* touched = edges + starts[object] + 2 * rows_below_top;
    for (int half = 0; half < 3; ++half) {
      atomicMin(&touched[half][0], 2 * column - half % 2);
      atomicMin(&touched[half][1], -2 * column - half % 2);
    }
  }
};

template <class Label>
__global__ void trace_outlines(const Label* labels, i64 count, i64 width, Outlines outlines) {
  each_run_end(labels, count, width, [&](i64 object, int row, int column) {
    outlines.add_pixel(object, row - outlines.tops[object], column);
  });
}

// A thread pulls one side of one object taut (Andrew's monotone chain), and leaves in the edge of
// each whole row the first pixel within.
__global__ void tighten_outlines(Outlines outlines, i64 objects, Pixel<int, 2>* stacks) {
  for (const i64 index : Share{2 * objects}) {
    const i64 start = outlines.starts[index / 2];
    const int side = index % 2, length = outlines.starts[index / 2 + 1] - start;
    const auto edge = [&](int y) -> int& { return outlines.edges[start + y][side]; };
    const auto corner = [&](int i) -> int& { return stacks[start + i][side]; };
    int corners = 0;
    for (int y = 0; y < length; ++y) {
      for (; corners >= 2; --corners) {
        const int a = corner(corners - 2), b = corner(corners - 1);
        if ((i64(edge(b)) - edge(a)) * (y - a) < (i64(edge(y)) - edge(a)) * (b - a)) break;
      }
      corner(corners++) = y;
    }
    for (int i = 0; i + 1 < corners; ++i) {
      const int a = corner(i), b = corner(i + 1);
      const i64 from = edge(a), rise = edge(b) - from, run = 2 * (b - a);
      for (int y = a | 1; y < b; y += 2) {
        const i64 scaled = from * (b - a) + rise * (y - a);
        edge(y) = scaled / run + (scaled % run > 0);
      }
    }
  }
}

// One block to an object.
__global__ void fill_outlines(Outlines outlines, i64 width, bool* out) {
  const i64 start = outlines.starts[block_index()],
            rows = (outlines.starts[block_index() + 1] - start) / 2;
  for (i64 row = threadIdx.y; row < rows; row += blockDim.y) {
    const Pixel<int, 2> edges = outlines.edges[start + 2 * row + 1];
    bool* line = out + (outlines.tops[block_index()] + row) * width;
    for (int column = edges[0] + threadIdx.x; column <= -edges[1]; column += blockDim.x)
      line[column] = true;
  }
}
