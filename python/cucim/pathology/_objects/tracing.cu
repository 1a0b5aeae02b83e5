// Follows the rings around all the pieces of a label image at once, by the rule in tracing.py.

#include "common.cuh"
#include "scan.cuh"

constexpr int kHeadings = 4;  // east, south, west and north, each a right turn from the one before

// A corner of pixels, and the heading in which an outline arrives there.
struct Arrival {
  i64 y, x;
  int heading;

  __device__ Arrival ahead(int to) const {
    return {y + (to == 1) - (to == 3), x + (to == 0) - (to == 2), to};
  }
};

struct Pieces {
  const int* numbers;
  i64 height, width;

  // Codes rise along the rows of corners.
  __device__ i64 code(const Arrival& at) const {
    return (at.y * (width + 1) + at.x) * kHeadings + at.heading;
  }

  __device__ Arrival arrival(i64 code) const {
    i64 corner = code / kHeadings;
    const i64 x = split_off(corner, width + 1);
    return {corner, x, int(code % kHeadings)};
  }

  // The pixel behind on the right, or so many places clockwise from it; -1 outside the image.
  __device__ i64 pixel(const Arrival& at, int places = 0) const {
    const int quadrant = (at.heading + places) % kHeadings;
    const i64 y = at.y - (quadrant == 1 || quadrant == 2), x = at.x - (quadrant < 2);
    return u64(y) < u64(height) && u64(x) < u64(width) ? y * width + x : -1;
  }

  __device__ int piece(const Arrival& at, int places = 0) const {
    const i64 index = pixel(at, places);
    return index < 0 ? 0 : numbers[index];
  }

  // The heading in which the outline leaves. It stays the same where there is no outline.
  __device__ int leaving(const Arrival& at) const {
    const int own = piece(at);
    if (own == 0 || piece(at, 1) == own) return at.heading;
    return (at.heading + (piece(at, 2) == own ? 3 : piece(at, 3) != own)) % kHeadings;
  }
};

// For a scan over the corners, which lists the codes of the vertices.
struct Turns {
  Pieces pieces;
  i64* codes;

  template <class Visit>
  __device__ void each(i64 corner, Visit visit) const {
    Arrival at = pieces.arrival(corner * kHeadings);
#pragma unroll
    for (int heading = 0; heading < kHeadings; ++heading) {
      at.heading = heading;
      if (pieces.leaving(at) != heading) visit(at);
    }
  }

  __device__ u64 weight(i64 corner) const {
    u64 count = 0;
    each(corner, [&](const Arrival&) { ++count; });
    return count;
  }

  __device__ void take(i64 corner, u64 place) const {
    each(corner, [&](const Arrival& at) { codes[place++] = pieces.code(at); });
  }
};

// What a vertex knows of the stretch of its ring that ends before the vertex `beyond`.
struct Stretch {
  i64 beyond, first, steps_to_first;
};

__global__ void link_vertices(const Pieces pieces, const i64* codes, i64 count, Stretch* stretches,
                              i64* following) {
  const i64 vertex = global_thread();
  if (vertex >= count) return;
  Arrival at = pieces.arrival(codes[vertex]);
  const int heading = pieces.leaving(at);
  for (i64 left = max(pieces.height, pieces.width); left > 0; --left) {
    at = at.ahead(heading);
    if (pieces.leaving(at) != heading) break;
  }
  i64 next = 0;
  for (i64 step = 1ll << (63 - __clzll(count)); step > 0; step /= 2) {
    if (next + step < count && codes[next + step] <= pieces.code(at)) next += step;
  }
  following[vertex] = next;
  stretches[vertex] = {next, vertex, 0};
}

__global__ void double_stretches(const Stretch* __restrict__ shorter, i64 span, i64 count,
                                 Stretch* __restrict__ longer) {
  const i64 vertex = global_thread();
  if (vertex >= count) return;
  const Stretch near = shorter[vertex], far = shorter[near.beyond];
  longer[vertex] = far.first < near.first
                       ? Stretch{far.beyond, far.first, far.steps_to_first + span}
                       : Stretch{far.beyond, near.first, near.steps_to_first};
}

struct Ring {
  i64 points, piece, label;
};

// For a scan over the vertices, which lists the rings in the order of their first ones.
struct Rings {
  Pieces pieces;
  const int* labels;
  const i64 *codes, *following;
  const Stretch* stretches;
  i64* numbers;  // of the ring that each first vertex starts
  Ring* rings;

  __device__ u64 weight(i64 vertex) const { return stretches[vertex].steps_to_first == 0; }

  __device__ void take(i64 vertex, u64 number) const {
    const i64 pixel = pieces.pixel(pieces.arrival(codes[vertex]));
    const i64 points = stretches[following[vertex]].steps_to_first + 2;
    rings[number] = {points, pieces.numbers[pixel], labels[pixel]};
    numbers[vertex] = number;
  }
};

__global__ void place_points(const Rings found, i64 count, const i64* ends, i64 top, i64 left,
                             Pixel<double, 2>* points) {
  const i64 vertex = global_thread();
  if (vertex >= count) return;
  const Stretch stretch = found.stretches[vertex];
  const Arrival at = found.pieces.arrival(found.codes[vertex]);
  const i64 ring = found.numbers[stretch.first];
  const Pixel<double, 2> point = {{double(left + at.x), double(top + at.y)}};
  points[ends[ring] - 1 - stretch.steps_to_first] = point;
  if (stretch.first == vertex) points[ends[ring] - found.rings[ring].points] = point;
}
