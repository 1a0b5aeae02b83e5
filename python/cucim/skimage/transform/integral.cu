// Sums over boxes, from an integral image.

#include "pointwise.cuh"

// Takes a box's first pixel and then its last. Integers are summed exactly.
template <class T, int N>
struct BoxSum {
  const T* sums;
  Coordinates<N> shape;

  __device__ auto operator()(Coordinates<2 * N> box) const {
    Choose<kIsFloat<T>, double, Choose<kSame<T, u64>, u64, i64>> total = 0;
    for (int in_front = 0; in_front < 1 << N; ++in_front) {
      i64 index = 0;
      for (int axis = 0; axis < N && index >= 0; ++axis) {
        const i64 at = in_front >> axis & 1 ? box[axis] - 1 : box[N + axis];
        index = at < 0 ? -1 : index * shape[axis] + at;
      }
      if (index < 0) continue;
      const Computed<T> corner = sums[index];
      total = __popc(in_front) % 2 ? total - corner : total + corner;
    }
    return total;
  }
};
