// Peels pixels off a binary image by what their eight neighbours look like.

#include "lattice.cuh"
#include "scan.cuh"

struct Plane {
  i64 height, width;

  // Calls visit(bit, index) for the neighbours inside, anticlockwise from the east.
  template <class Visit>
  __device__ __forceinline__ void around(i64 index, Visit visit) const {
    constexpr int kDown[8] = {0, -1, -1, -1, 0, 1, 1, 1}, kRight[8] = {1, 1, 0, -1, -1, -1, 0, 1};
    i64 y = index;
    const i64 x = split_off(y, width);
#pragma unroll
    for (int bit = 0; bit < 8; ++bit) {
      if (u64(y + kDown[bit]) < u64(height) && u64(x + kRight[bit]) < u64(width)) {
        visit(bit, index + kDown[bit] * width + kRight[bit]);
      }
    }
  }

  __device__ int pattern(const u8* image, i64 index) const {
    int bits = 0;
    around(index, [&](int bit, i64 other) { bits |= (image[other] != 0) << bit; });
    return bits;
  }
};

// Removes at once all pixels whose pattern is `removable`.
__global__ void peel(const u8* __restrict__ image, u8* __restrict__ out, Plane plane,
                     const bool* __restrict__ removable, int* changed) {
  for (const i64 index : Share{plane.height * plane.width}) {
    const bool removed = image[index] && removable[plane.pattern(image, index)];
    out[index] = image[index] && !removed;
    if (removed) *changed = 1;
  }
}

// A pixel's turn comes after those nearer the background, then after those with more neighbours.
struct Turns {
  const double* distance;
  const u8* shape;
  const i64* tiebreak;

  __device__ bool precedes(const Plane& plane, i64 a, i64 b) const {
    if (distance[a] != distance[b]) return distance[a] < distance[b];
    const int lead = __popc(plane.pattern(shape, a)) - __popc(plane.pattern(shape, b));
    return lead ? lead > 0 : tiebreak[a] < tiebreak[b];
  }
};

constexpr u8 kWaiting = 1, kKept = 2;

// Removes pixels one by one in turn, in effect: each decides once its earlier neighbours have.
__global__ void peel_in_turn(u8* state, Plane plane, Turns turns,
                             const bool* __restrict__ removable, int* changed) {
  for (const i64 index : Share{plane.height * plane.width}) {
    if (state[index] != kWaiting) continue;
    int pattern = 0;
    bool ready = true;
    plane.around(index, [&](int bit, i64 other) {
      const u8 neighbour = load_fresh(state + other);
      pattern |= (neighbour != 0) << bit;
      ready = ready && !(neighbour == kWaiting && turns.precedes(plane, other, index));
    });
    if (!ready) continue;
    state[index] = removable[pattern] ? 0 : kKept;
    *changed = 1;
  }
}

// Items for a scan: the pixels of a shape, each of which gets the next of some numbers.
struct Dealt {
  const bool* shape;
  const i64* numbers;
  i64* out;

  __device__ u64 weight(i64 index) const { return shape[index]; }
  __device__ void take(i64 index, u64 turn) const { out[index] = numbers[turn]; }
};
