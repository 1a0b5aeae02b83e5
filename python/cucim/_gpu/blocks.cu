// One value for each block of an image.

#include "pointwise.cuh"

struct Least {
  template <class T>
  static __device__ T neutral(int) {
    return highest<T>();
  }
  template <class T>
  static __device__ T merge(T a, T b, int) {
    return least(a, b);
  }
};

// Takes the index of a block. Blocks at the edge are filled up with `constant`. Short sides are
// compiled in, so that all loads are under way together; the others are given as 0.
template <class T, class Combine, class Value, int... ShortSides>
struct ReduceBlock {
  static constexpr int N = sizeof...(ShortSides);
  const T* image;
  Coordinates<N> shape, steps, sides, grid;
  Value constant;

  __device__ Value operator()(i64 index) const {
    const Coordinates<N> block = unravel(index, grid);
    Value result = Combine::template neutral<Value>(0);
    add<0>(block, image, result);
    return result;
  }

  template <int Axis>
  __device__ __forceinline__ void add(const Coordinates<N>& block, const T* first,
                                      Value& result) const {
    if constexpr (Axis == N) {
      result = Combine::merge(result, Value(Computed<T>(*first)), 0);
    } else {
      constexpr int kSides[] = {ShortSides...}, kSide = kSides[Axis];
      const i64 start = block[Axis] * sides[Axis];
      const int inside = kSide == 1 ? 1 : min(sides[Axis], shape[Axis] - start);
      first += start * steps[Axis];
      if constexpr (kSide > 0) {
#pragma unroll
        for (int i = 0; i < kSide; ++i) {
          if (i == 0 || i < inside) add<Axis + 1>(block, first + i * steps[Axis], result);
        }
      } else {
#pragma unroll 8
        for (int i = 0; i < inside; ++i) add<Axis + 1>(block, first + i * steps[Axis], result);
      }
      if (kSide == 1 || inside == sides[Axis]) return;
      i64 missing = sides[Axis] - inside;
      for (int later = Axis + 1; later < N; ++later) missing *= sides[later];
      result = Combine::merge(result,
                              kSame<Combine, Sum> ? Value(constant * Value(missing)) : constant, 0);
    }
  }
};
