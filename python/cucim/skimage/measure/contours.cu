// Marching squares. Segments are numbered in raster order, and each learns by pointer jumping how
// far it is from the last one of its contour. That of a closed contour is its highest number.

#include "lattice.cuh"
#include "scan.cuh"

constexpr u32 kNone = ~0u;

// The square between four pixels. Side s runs clockwise from corner s; corner 0 is the top left.
// A segment enters by a side that runs from above the level to below it.
struct Square {
  double corners[4];
  u32 high = 0, entries = 0;
  bool high_connects;

  __device__ int segments() const { return __popc(entries); }

  // scikit-image lists the segments of a square by their entries, but for one of the saddles.
  __device__ int entry(int segment) const {
    const bool is_swapped = high_connects && entries == 0b1010;
    return __ffs(entries) - 1 + 2 * (segment ^ is_swapped);
  }

  __device__ int exit(int entry) const {
    const u32 exits = ~high & (high >> 1 | high << 3);
    const int turn = high_connects ? 1 : 3;
    int side = (entry + turn) % 4;
    for (int tries = 0; tries < 2 && !(exits >> side & 1); ++tries) side = (side + turn) % 4;
    return side;
  }
};

template <class T>
struct Squares {
  const T* image;
  const bool* mask;  // may be null
  i64 height, width;
  double level;
  bool high_connects;

  // The square whose top left is the pixel `index`. It has no segments if it is not all there.
  __device__ __forceinline__ Square at(i64 index) const {
    Square square = {{}, 0, 0, high_connects};
    i64 y = index;
    if (index < 0 || split_off(y, width) == width - 1 || y >= height - 1) return square;
    const i64 pixels[] = {index, index + 1, index + width + 1, index + width};
    bool is_whole = true;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const double value = square.corners[corner] = Computed<T>(image[pixels[corner]]);
      is_whole &= value == value && (!mask || mask[pixels[corner]]);
      square.high |= (value > level) << corner;
    }
    if (is_whole) square.entries = square.high & ~(square.high >> 1 | square.high << 3);
    return square;
  }

  __device__ Pixel<double, 2> crossing(i64 index, const Square& square, int side) const {
    const double x = split_off(index, width), y = index, *at = square.corners;
    const double from = side == 1 ? at[1] : side == 2 ? at[3] : at[0];
    const double to = side == 0 ? at[1] : side == 3 ? at[3] : at[2];
    const double part = (level - from) / (to - from);
    if (side % 2) return {{y + part, x + (side == 1)}};
    return {{y + (side == 2), x + part}};
  }
};

template <class T>
struct CrossedSquares {
  Squares<T> squares;
  i64* segments;  // the square's index times 4, plus the entry
  u32* numbers;   // of each crossed square's first segment

  __device__ u64 weight(i64 index) const { return squares.at(index).segments(); }

  __device__ void take(i64 index, u64 place) const {
    const Square square = squares.at(index);
    numbers[index] = place;
    for (int i = 0; i < square.segments(); ++i) segments[place + i] = 4 * index + square.entry(i);
  }
};

// A walk along a contour from some segment. Lengths leave out segments that are a single point.
struct alignas(16) Walk {
  u32 next;     // the first segment beyond it, or kNone
  u32 length;   // of all of it
  u32 last;     // its best candidate for the contour's last segment
  u32 to_last;  // its length up to and with that one
};

template <class T>
__global__ void link_segments(Squares<T> squares, const i64* segments, const u32* numbers,
                              i64 count, Walk* walks) {
  for (const i64 segment : Share{count}) {
    const i64 index = segments[segment] / 4;
    const Square square = squares.at(index);
    const int entry = segments[segment] % 4, exit = square.exit(entry);
    const i64 beyond = index + (exit % 2 ? 2 - exit : (exit - 1) * squares.width);
    u32 next = kNone;
    if (squares.at(beyond).segments()) {
      next = numbers[beyond];
      next += segments[next] % 4 != (exit ^ 2);
    }
    const auto from = squares.crossing(index, square, entry);
    const auto to = squares.crossing(index, square, exit);
    const u32 length = from[0] != to[0] || from[1] != to[1];
    walks[segment] = {next, length, u32(segment), length};
  }
}

// Doubles each walk. One that has come to an open end, or has been all round, is complete.
__global__ void leap(const Walk* __restrict__ walks, i64 count, Walk* __restrict__ longer) {
  for (const i64 segment : Share{count}) {
    Walk walk = walks[segment];
    if (walk.next != kNone) {
      const Walk rest = walks[walk.next];
      if (rest.last == walk.last) {
        walk.next = kNone;
      } else {
        if (rest.last > walk.last || rest.next == kNone) {
          walk.last = rest.last;
          walk.to_last = walk.length + rest.to_last;
        }
        walk.next = rest.next;
        walk.length += rest.length;
      }
    }
    longer[segment] = walk;
  }
}

// What is known of a contour, kept under the number of its last segment. It starts as zeros.
struct Summary {
  u32 inverted_first, length;
};

__global__ void find_firsts(const Walk* walks, i64 count, Summary* summaries) {
  for (const i64 segment : Share{count}) {
    const Walk walk = walks[segment];
    Summary& summary = summaries[walk.last];
    if (walk.to_last == 0) continue;
    if (load_fresh(&summary.inverted_first) < ~u32(segment)) {
      atomicMax(&summary.inverted_first, ~u32(segment));
    }
    if (load_fresh(&summary.length) < walk.to_last) atomicMax(&summary.length, walk.to_last);
  }
}

// Contours come in the order of their lowest segments. A weight counts them above their points.
struct Contours {
  const Walk* walks;
  const Summary* summaries;
  u32 *ends, *ends_by_last;

  __device__ u64 weight(i64 segment) const {
    const Summary summary = summaries[walks[segment].last];
    return summary.inverted_first == ~u32(segment) ? 1ull << 32 | (summary.length + 1) : 0;
  }

  __device__ void take(i64 segment, u64 place) const {
    ends[place >> 32] = ends_by_last[walks[segment].last] = u32(place + weight(segment));
  }
};

template <class T>
__global__ void write_points(Squares<T> squares, const i64* segments, const Walk* walks,
                             const Summary* summaries, const u32* ends_by_last, i64 count,
                             bool backwards, Pixel<double, 2>* points) {
  for (const i64 segment : Share{count}) {
    const Walk walk = walks[segment];
    const i64 index = segments[segment] / 4;
    const int entry = segments[segment] % 4;
    const Square square = squares.at(index);
    const auto from = squares.crossing(index, square, entry);
    const auto to = squares.crossing(index, square, square.exit(entry));
    if (from[0] == to[0] && from[1] == to[1]) continue;
    const u32 last_point = ends_by_last[walk.last] - 1, length = summaries[walk.last].length;
    const auto point = [&](u32 from_end) -> Pixel<double, 2>& {
      return points[last_point - (backwards ? length - from_end : from_end)];
    };
    point(walk.to_last) = from;
    if (walk.to_last == 1) point(0) = to;
  }
}
