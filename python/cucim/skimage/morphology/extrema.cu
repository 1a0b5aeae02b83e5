// The two steps that find plateaus with no higher neighbour.

#include "lattice.cuh"

template <class T, int N>
struct Relief {
  const T* image;
  Lattice<N> lattice;
  Steps<N> neighbours;
  bool minima;  // turns the relief upside down
  bool allow_borders;

  __device__ bool exceeds(T a, T b) const { return minima ? a < b : a > b; }
};

template <class T, int N>
__global__ void find_candidates(const Relief<T, N> relief, bool* candidates) {
  for (const i64 index : Share{relief.lattice.count()}) {
    const Coordinates<N> here = relief.lattice.point(index);
    const T value = relief.image[index];
    bool candidate = value == value;
    for (int axis = 0; axis < N && !relief.allow_borders; ++axis) {
      candidate &= here[axis] > 0 && here[axis] < relief.lattice.size[axis] - 1;
    }
    for (int which = 0; candidate && which < relief.neighbours.count; ++which) {
      const i64 other = relief.lattice.inside(here, relief.neighbours[which]);
      candidate = other < 0 || !relief.exceeds(relief.image[other], value);
    }
    candidates[index] = candidate;
  }
}

// A candidate leaks if its plateau goes on into a pixel that is none. Beyond the image the relief
// is as low as `*floor`.
template <class T, int N>
__global__ void find_leaks(const Relief<T, N> relief, const bool* candidates, const T* floor,
                           bool* leaks) {
  for (const i64 index : Share{relief.lattice.count()}) {
    bool leak = false;
    if (candidates[index]) {
      const Coordinates<N> here = relief.lattice.point(index);
      for (int which = 0; !leak && which < relief.neighbours.count; ++which) {
        const i64 other = relief.lattice.inside(here, relief.neighbours[which]);
        leak = (other < 0 || !candidates[other]) &&
               relief.image[index] == (other < 0 ? *floor : relief.image[other]);
      }
    }
    leaks[index] = leak;
  }
}
