// The boxes of all regions, packed one after another into a flat array.

#include "../_shared/convex_hull.cuh"
#include "patterns.cuh"
#include "regions.cuh"
#include "union_find.cuh"

// Which of `count` stretches, given by their starts, holds `place`.
__device__ inline i64 stretch_at(const i64* starts, i64 count, i64 place) {
  i64 low = 0;
  for (i64 high = count; high - low > 1;) {
    const i64 middle = (low + high) / 2;
    (starts[middle] <= place ? low : high) = middle;
  }
  return low;
}

template <int N>
struct Crops {
  Regions<N> regions;
  const i64* starts;      // of each region's pixels, and the end of the last
  const i64* row_starts;  // the same for its rows

  __device__ i64 pixels() const { return starts[regions.count]; }
  __device__ i64 rows() const { return row_starts[regions.count]; }
  __device__ i64 owner(i64 pixel) const { return stretch_at(starts, regions.count, pixel); }
  __device__ i64 row_owner(i64 row) const { return stretch_at(row_starts, regions.count, row); }
};

// Cuts out each region's mask, and tells where in the image each pixel was.
template <class Label, int N>
__global__ void cut_out(const Label* labels, Lattice<N> image, Crops<N> crops, bool* masks,
                        i64* origins) {
  const Regions<N>& regions = crops.regions;
  for (const i64 pixel : Share{crops.pixels()}) {
    const i64 region = crops.owner(pixel);
    const Coordinates<N> local = regions.box(region).point(pixel - crops.starts[region]);
    i64 index = 0;
    for (int axis = 0; axis < N; ++axis) {
      index = index * image.size[axis] + regions.at(regions.kStart + axis, region) + local[axis];
    }
    masks[pixel] = i64(labels[index]) == regions.at(regions.kLabel, region);
    if (origins) origins[pixel] = index;
  }
}

// Joins the background of each box. Node 0 is the outside, and pixel i is node i + 1.
template <int N>
__global__ void join_background(Crops<N> crops, const bool* masks, u64* parents) {
  const auto parent = [&](u64 node) { return parents + node; };
  for (const i64 pixel : Share{crops.pixels()}) {
    if (masks[pixel]) continue;
    const i64 region = crops.owner(pixel), start = crops.starts[region];
    const Lattice<N> box = crops.regions.box(region);
    const Coordinates<N> here = box.point(pixel - start);
    bool is_outside = false;
    for (int axis = 0; axis < N; ++axis) {
      is_outside |= here[axis] == 0 || here[axis] == box.size[axis] - 1;
    }
    if (is_outside) unite<u64>(pixel + 1, 0, parent);
#pragma unroll 1
    for (int neighbour = 0; neighbour < pattern_size(N, 3) / 2; ++neighbour) {
      int step[N];
      for (int axis = 0; axis < N; ++axis) step[axis] = step_to<N>(neighbour, axis);
      const i64 other = box.inside(here, step);
      if (other >= 0 && !masks[start + other]) unite<u64>(pixel + 1, start + other + 1, parent);
    }
  }
}

__global__ void mark_enclosed(u64* parents, i64 count, bool* filled) {
  for (const i64 pixel : Share{count}) {
    filled[pixel] = find_root<u64>(pixel + 1, [&](u64 node) { return parents + node; }) != 0;
  }
}

// The first and the last pixel of each row. In an empty row the first is the greater.
template <int N>
__global__ void find_spans(Crops<N> crops, const bool* masks, Pixel<int, 2>* spans) {
  for (const i64 row : Share{crops.rows()}) {
    const i64 region = crops.row_owner(row);
    const int width = crops.regions.box(region).size[N - 1];
    const bool* line = masks + crops.starts[region] + (row - crops.row_starts[region]) * width;
    int first = 0, last = width - 1;
    while (first < width && !line[first]) ++first;
    while (last > first && !line[last]) --last;
    spans[row] = {{first, last}};
  }
}

__global__ void trace_spans(Crops<2> crops, const Pixel<int, 2>* spans, Outlines outlines) {
  for (const i64 row : Share{crops.rows()}) {
    if (spans[row][0] > spans[row][1]) continue;
    const i64 region = crops.row_owner(row);
    for (int end = 0; end < 2; ++end) {
      outlines.add_pixel(region, row - crops.row_starts[region], spans[row][end]);
    }
  }
}

__global__ void fill_hulls(Crops<2> crops, Outlines outlines, bool* hulls) {
  for (const i64 pixel : Share{crops.pixels()}) {
    const i64 region = crops.owner(pixel);
    const Coordinates<2> here = crops.regions.box(region).point(pixel - crops.starts[region]);
    const Pixel<int, 2> edges = outlines.edges[outlines.starts[region] + 2 * here[0] + 1];
    hulls[pixel] = here[1] >= edges[0] && here[1] <= -edges[1];
  }
}

// The greatest squared distance between midpoints of pixels' sides. Its bits sort as it does.
template <int N>
__global__ void find_diameters(Crops<N> crops, const Pixel<int, 2>* spans, Pixel<double, N> spacing,
                               u64* squares) {
  for (const i64 row : Share{crops.rows()}) {
    const Pixel<int, 2> own = spans[row];
    if (own[0] > own[1]) continue;
    const i64 region = crops.row_owner(row), first = crops.row_starts[region];
    Lattice<N> rows = crops.regions.box(region);
    rows.size[N - 1] = 1;
    const Coordinates<N> here = rows.point(row - first);
    double longest = 0;
    for (i64 other = first; other <= row; ++other) {
      if (spans[other][0] > spans[other][1]) continue;
      Coordinates<N> there = rows.point(other - first);
      there[N - 1] = max(own[1] - spans[other][0], spans[other][1] - own[0]);
      double square = 0, gain = 0;  // both ends move half a pixel outwards, along the best axis
      for (int axis = 0; axis < N; ++axis) {
        const double gap = fabs(double(there[axis] - here[axis]));
        const double scale = spacing[axis] * spacing[axis];
        square += gap * gap * scale;
        gain = max(gain, (2 * gap + 1) * scale);
      }
      longest = max(longest, square + gain);
    }
    atomicMax(squares + region, u64(__double_as_longlong(longest)));
  }
}
