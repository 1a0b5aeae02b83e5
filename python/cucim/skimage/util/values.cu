// Operations that replace each value of an image.

#include "pointwise.cuh"

template <bool AboutZero>
struct Invert {
  template <class T>
  __device__ T operator()(T value) const {
    if constexpr (kIsFloat<T>) {
      return AboutZero ? -value : 1 - value;
    } else if constexpr (kSame<T, bool>) {
      return !value;
    } else {
      return ~value;
    }
  }
};

// The value of the last key that is equal, or 0. The keys rise.
template <class Key, class Value>
struct Partner {
  const Key* keys;
  const Value* values;
  i64 count;

  __device__ Computed<Value> operator()(Key key) const {
    i64 low = 0, high = count;
    const u64 guess = u64(key) - u64(keys[0]);  // right if no key is left out, as for labels
    if (guess < u64(count - 1) && keys[guess] == key && keys[guess + 1] != key) {
      return values[guess];
    }
#pragma unroll 1
    for (int step = 0; step < 64 && high - low > 1; ++step) {
      const i64 middle = (low + high) / 2;
      (keys[middle] <= key ? low : high) = middle;
    }
    return keys[low] == key ? Computed<Value>(values[low]) : 0;
  }
};
