// Conversions to integer sample types. Compiled with unfused arithmetic.

#include "pointwise.cuh"

// From [-1, 1] to the nearest level. `Product` is the type in which the product is rounded.
template <class Out, class Product>
struct Quantize {
  template <class F>
  __device__ Out operator()(F value) const {
    const F levels = F(highest<Out>()) + (kIsSigned<Out> ? F(0.5) : F(0));
    const F scaled = Product(value * levels);
    return convert<Out>(rint(kIsSigned<Out> ? scaled - F(0.5) : scaled));
  }
};

// Repeats an integer's bits by a multiplication, and keeps the highest of them.
template <class Out>
struct ChangeDepth {
  i64 factor, shift, offset;
  template <class T>
  __device__ Out operator()(T value) const {
    using Integer = Choose<kSame<T, u64>, u64, i64>;
    const i64 scaled = i64(Integer(value) * Integer(factor) >> shift) + offset;
    return Out(clamp(scaled, i64(lowest<Out>()), i64(highest<Out>())));
  }
};

struct AboveHalf {
  template <class T>
  __device__ bool operator()(T value) const {
    if constexpr (kIsFloat<T>) {
      return value > T(0.5);
    } else {
      return value > T(double(highest<T>()) / 2);
    }
  }
};
