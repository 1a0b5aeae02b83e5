// The pointwise family. Each thread takes a run of neighbouring pixels, so that it can load and
// store 16 bytes at a time; an operation sees one pixel of each input.

#include "operands.cuh"

template <class T>
__device__ __forceinline__ T channel_of(T value, int) {
  return value;
}

template <class T, int N>
__device__ __forceinline__ T channel_of(const Pixel<T, N>& pixel, int channel) {
  return pixel[channel];
}

// Applies `function` to a value, or to each channel of a pixel.
template <class T, class Function>
__device__ __forceinline__ auto each(T value, Function function) {
  return function(value);
}

template <class T, int N, class Function>
__device__ __forceinline__ auto each(Pixel<T, N> pixel, Function function) {
  Pixel<decltype(function(pixel[0])), N> result;
#pragma unroll
  for (int c = 0; c < N; ++c) result[c] = function(pixel[c]);
  return result;
}

// The hardware's approximations are good to a few units in the last place on the range of
// intensities.
__device__ __forceinline__ float quick_pow(float base, float power) { return __powf(base, power); }
__device__ __forceinline__ double quick_pow(double base, double power) { return pow(base, power); }
__device__ __forceinline__ float quick_log(float value) { return __logf(value); }
__device__ __forceinline__ double quick_log(double value) { return log(value); }

// The last operand is the output.
template <class Operation, class Arrays>
__device__ __forceinline__ void map_run(const Operation& operation, const Arrays& arrays) {
  constexpr int kInputs = Arrays::kCount - 1;
  using Output = typename Arrays::template Kind<kInputs>;
  constexpr int kRun = Arrays::kRun;
  if (global_thread() * kRun >= arrays.pixels) return;
  const Span span = arrays.span(global_thread());
  typename Output::template Samples<kRun> results;
  arrays.template apply<kInputs>(operation, span, [&](int i, auto result) {
#pragma unroll
    for (int c = 0; c < Output::kChannels; ++c) {
      results.at(i, c) = convert<typename Output::Sample>(channel_of(result, c));
    }
  });
  if constexpr (Output::kIsInterleaved) {
    const i64 block_size = kPointwiseThreads * kRun, block_first = block_index() * block_size;
    if (arrays.aligned && block_first + block_size <= arrays.pixels) {
      return Output::store_as_block(nth_address<kInputs>(arrays.addresses), block_first, results);
    }
  }
  Output::store(nth_address<kInputs>(arrays.addresses), span, results);
}

template <class Operation, class Arrays>
__global__ void __launch_bounds__(kPointwiseThreads)
    map_pixels(const Operation operation, const Arrays arrays) {
  map_run(operation, arrays);
}

// Each thread applies the operation to one of the values that a byte can have.
template <class Operation, class Arrays>
__global__ void __launch_bounds__(kPointwiseThreads)
    map_bytes(const Operation operation, const Arrays arrays) {
  static_assert(kPointwiseThreads == 256);
  using Byte = typename Arrays::template Kind<0>::Sample;
  using Result = typename Arrays::template Kind<1>::Sample;
  __shared__ Result results[kPointwiseThreads];
  results[threadIdx.x] = convert<Result>(operation(Byte(threadIdx.x)));
  __syncthreads();
  map_run([&](Byte value) { return results[u8(value)]; }, arrays);
}

struct Sum {
  template <class T>
  static __device__ T neutral(int) {
    return T(0);
  }
  template <class T>
  static __device__ T merge(T a, T b, int) {
    return a + b;
  }
};

struct Greatest {
  template <class T>
  static __device__ T neutral(int) {
    return lowest<T>();
  }
  template <class T>
  static __device__ T merge(T a, T b, int) {
    return greatest(a, b);
  }
};

struct Extremes {
  template <class T>
  static __device__ T neutral(int slot) {
    return slot % 2 ? lowest<T>() : highest<T>();
  }
  template <class T>
  static __device__ T merge(T a, T b, int slot) {
    return slot % 2 ? greatest(a, b) : least(a, b);
  }
};

// Of equal scores, the one at the first place is the best. NaN beats all, as in NumPy's argmax.
struct Best {
  double score;
  i64 place;
};

struct FirstBest {
  template <class T>
  static __device__ Best neutral(int) {
    return {-infinity(), highest<i64>()};
  }
  static __device__ Best merge(Best a, Best b, int) {
    const bool a_is_nan = a.score != a.score, b_is_nan = b.score != b.score;
    const bool ties = a.score == b.score || (a_is_nan && b_is_nan);
    return (ties ? a.place < b.place : a_is_nan || a.score > b.score) ? a : b;
  }
};

// One thread's share of a reduction to N values of type T.
template <class Combine, class T, int N>
struct Accumulator {
  using Value = Computed<T>;
  Value values[N];

  __device__ Accumulator() {
#pragma unroll
    for (int slot = 0; slot < N; ++slot) values[slot] = Combine::template neutral<Value>(slot);
  }

  template <class Result>
  __device__ __forceinline__ void add(const Result& result) {
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      values[slot] = Combine::merge(values[slot], Value(channel_of(result, slot)), slot);
    }
  }

  // Combines the whole block, in an order that does not depend on the wave's width.
  __device__ __forceinline__ void store_block_result(T* out) const {
    constexpr int kGroup = 16, kBatch = N < 8 ? N : 8;
    __shared__ Value shares[kBatch][kPointwiseThreads];
    __shared__ Value groups[N][kGroup];
    const int thread = threadIdx.x, row = thread / kGroup, member = thread % kGroup;
#pragma unroll
    for (int first = 0; first < N; first += kBatch) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) shares[i][thread] = values[min(first + i, N - 1)];
      __syncthreads();
      if (row < kBatch && first + row < N) {
        groups[first + row][member] = fold(shares[row] + member, kGroup, first + row);
      }
      __syncthreads();
    }
    if (thread < N) out[thread] = T(fold(groups[thread], 1, thread));
  }

  static __device__ __forceinline__ Value fold(const Value* first, int step, int slot) {
    Value result = *first;
    for (int i = 1; i < 16; ++i) result = Combine::merge(result, first[i * step], slot);
    return result;
  }
};

// Whether all other blocks of the launch have been here, with what they wrote before. `arrivals`
// starts at 0, and is left so.
__device__ __forceinline__ bool is_last_block(u32* arrivals) {
  bool is_last = false;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicAdd(arrivals, 1u) == gridDim.x - 1;
    if (is_last) *arrivals = 0;
    __threadfence();
  }
  return __syncthreads_or(is_last);
}

// Where the blocks of a launch leave their parts of a reduction.
template <class T, int N>
struct Partials {
  u32 arrivals;
  alignas(16) Pixel<T, N> of_block[1];  // as many as there are
};

// The last block to finish combines the `partials` of all, and stores what `finish` makes of that.
template <class Operation, class Arrays, class Combine, class T, int N, class Finish, class Out>
__global__ void __launch_bounds__(kPointwiseThreads)
    reduce_pixels(const Operation operation, const Arrays arrays, Partials<T, N>* partials,
                  const Finish finish, Out* out) {
  __shared__ Pixel<T, N> total;
  Pixel<T, N>* of_block = partials->of_block;
  Accumulator<Combine, T, N> share, whole;
  arrays.sweep(operation, [&](auto result) { share.add(result); });
  share.store_block_result(gridDim.x > 1 ? of_block[block_index()].samples : total.samples);
  if (gridDim.x > 1) {
    if (!is_last_block(&partials->arrivals)) return;
#pragma unroll 1
    for (u32 block = threadIdx.x; block < gridDim.x; block += kPointwiseThreads) {
      whole.add(of_block[block]);
    }
    whole.store_block_result(total.samples);
  }
  __syncthreads();
  if (threadIdx.x == 0) each(finish(total), [&](auto result) { return *out++ = Out(result); });
}

// A block counts the first `near` bins in shared memory. It keeps `copies` of each (a power of two)
// in different banks, since neighbouring pixels tend to be alike. For the same reason, a thread
// saves up its counts of any other bin for as long as that bin repeats.
template <class Operation, class Arrays>
__global__ void __launch_bounds__(kPointwiseThreads)
    count_pixels(const Operation operation, const Arrays arrays, u64* counts, i64 bins, int near,
                 int copies) {
  u32* local = dynamic_shared<u32>();
  for (int i = threadIdx.x; i < near * copies; i += kPointwiseThreads) local[i] = 0;
  __syncthreads();
  u32* own = local + (threadIdx.x & (copies - 1));
  i64 latest = 0;
  u64 repeats = 0;
  arrays.sweep(operation, [&](auto result) {
    each(result, [&](i64 bin) {
      if (u64(bin) < u64(near)) {
        atomicAdd(own + u32(bin) * copies, 1u);
      } else if (u64(bin) < u64(bins)) {
        if (bin != latest && repeats) atomicAdd(counts + latest, repeats), repeats = 0;
        latest = bin, ++repeats;
      }
      return bin;
    });
  });
  if (repeats) atomicAdd(counts + latest, repeats);
  __syncthreads();
  for (int bin = threadIdx.x; bin < near; bin += kPointwiseThreads) {
    u64 count = 0;
    for (int i = 0; i < copies; ++i) count += local[bin * copies + ((i + bin) & (copies - 1))];
    if (count) atomicAdd(counts + bin, count);
  }
}

struct Identity {
  template <class T>
  __device__ T operator()(T value) const {
    return value;
  }
};

template <class First, class Second>
struct Chain {
  First first;
  Second second;
  template <class... Inputs>
  __device__ __forceinline__ auto operator()(Inputs... inputs) const {
    return second(first(inputs...));
  }
};

template <class F>
struct AsReal {
  template <class T>
  __device__ auto operator()(T value) const {
    return each(value, [](auto sample) { return F(sample); });
  }
};

template <class F>
struct AsUnit {
  template <class T>
  __device__ auto operator()(T value) const {
    return each(value, [](auto sample) { return as_unit<F>(sample); });
  }
};

// Makes one pixel of several inputs.
template <class F>
struct Stack {
  template <class... T>
  __device__ Pixel<F, sizeof...(T)> operator()(T... values) const {
    return {{F(values)...}};
  }
};

// One number for two that are not negative, of which the second is below `width`.
struct Pair {
  i64 width;
  __device__ i64 operator()(i64 first, i64 second) const { return first * width + second; }
};

struct Divide {
  double divisor;
  template <class T>
  __device__ auto operator()(T value) const {
    return each(value, [&](double one) { return one / divisor; });
  }
};

struct Difference {
  template <class T>
  __device__ T operator()(T first, T second) const {
    return kSame<T, bool> ? first != second : first - second;
  }
};

struct Twice {
  template <class T>
  __device__ Pixel<T, 2> operator()(T value) const {
    return {{value, value}};
  }
};

// Unsigned arithmetic, so that it holds for the whole range of every integer type.
struct Offset {
  u64 first;
  template <class T>
  __device__ i64 operator()(T value) const {
    return i64(u64(value) - first);
  }
};

template <class Entry>
struct LookUp {
  const Entry* table;
  Offset offset;
  template <class T>
  __device__ Entry operator()(T value) const {
    return table[offset(value)];
  }
};
