// The pointwise family. Each thread takes a run of neighbouring pixels, so that it can load and
// store 16 bytes at a time; an operation sees one pixel of each input.

constexpr int kPointwiseThreads = 256;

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

struct Address {
  void* data;
  i64 plane;  // samples from one channel of a pixel to the next
};

// Which pixels a thread takes. `wide` says that the run is whole and aligned.
struct Span {
  i64 first;
  int count;
  bool wide;
};

// `Channels` is 0 for single values. Planar channels are `plane` apart, others adjacent.
template <class T, int Channels, bool Planar>
struct Operand {
  using Sample = T;
  static constexpr int kChannels = Channels ? Channels : 1;
  static constexpr bool kIsInterleaved = !Planar && Channels > 1 && Channels <= 8;

  template <int Run>
  struct Samples {
    Wide<T, Run> words[kChannels];

    __device__ T& at(int pixel, int channel) {
      const int i = Planar ? channel * Run + pixel : pixel * kChannels + channel;
      return words[i / Run][i % Run];
    }

    __device__ auto pixel(int i) {
      if constexpr (Channels == 0) {
        return Computed<T>(at(i, 0));
      } else {
        Pixel<Computed<T>, kChannels> result;
#pragma unroll
        for (int c = 0; c < kChannels; ++c) result[c] = at(i, c);
        return result;
      }
    }
  };

  static __device__ T* locate(Address address, i64 pixel) {
    const i64 within_plane = Planar ? split_off(pixel, address.plane) : 0;
    return static_cast<T*>(address.data) + pixel * kChannels * (Planar ? address.plane : 1) +
           within_plane;
  }

  // A short run is filled up with its last pixel, so that operations see real values only.
  template <int Run>
  static __device__ __forceinline__ Samples<Run> load(Address address, Span span) {
    Samples<Run> samples;
    if (span.wide) {
      const T* start = locate(address, span.first);
#pragma unroll
      for (int c = 0; c < kChannels; ++c) {
        samples.words[c] = load_wide<Run>(start + c * (Planar ? address.plane : Run));
      }
      return samples;
    }
#pragma unroll
    for (int i = 0; i < Run; ++i) {
      const T* start = locate(address, span.first + min(i, span.count - 1));
#pragma unroll
      for (int c = 0; c < kChannels; ++c) samples.at(i, c) = start[Planar ? c * address.plane : c];
    }
    return samples;
  }

  template <int Run>
  static __device__ __forceinline__ void store(Address address, Span span, Samples<Run>& samples) {
    if (span.wide) {
      T* start = locate(address, span.first);
#pragma unroll
      for (int c = 0; c < kChannels; ++c) {
        store_wide<Run>(start + c * (Planar ? address.plane : Run), samples.words[c]);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < Run; ++i) {
      if (i >= span.count) break;
      T* start = locate(address, span.first + i);
#pragma unroll
      for (int c = 0; c < kChannels; ++c) start[Planar ? c * address.plane : c] = samples.at(i, c);
    }
  }

  // Threads trade words so that neighbours store neighbouring ones, which is twice as fast.
  template <int Run>
  static __device__ __forceinline__ void store_as_block(Address address, i64 block_first,
                                                        const Samples<Run>& samples) {
    __shared__ Wide<T, Run> words[kPointwiseThreads * kChannels];
#pragma unroll
    for (int c = 0; c < kChannels; ++c) words[threadIdx.x * kChannels + c] = samples.words[c];
    __syncthreads();
    T* start = locate(address, block_first);
#pragma unroll
    for (int c = 0; c < kChannels; ++c) {
      const int word = c * kPointwiseThreads + threadIdx.x;
      store_wide<Run>(start + word * Run, words[word]);
    }
  }
};

template <int I, class First, class... Rest>
struct Nth : Nth<I - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> {
  using Type = First;
};

template <int Run, class... Kinds>
struct Operands {
  static constexpr int kRun = Run, kCount = sizeof...(Kinds);
  template <int I>
  using Kind = typename Nth<I, Kinds...>::Type;

  i64 pixels;
  i64 aligned;
  Address addresses[kCount];

  __device__ Span span(i64 run) const {
    const int count = int(least(pixels - run * Run, i64(Run)));
    return {run * Run, count, aligned && count == Run};
  }

  // Loads the first `Inputs` operands, and calls use(i, result) for each pixel of the run.
  template <int Inputs, class Operation, class Use, class... Loaded>
  __device__ __forceinline__ void apply(const Operation& operation, Span span, Use use,
                                        Loaded... loaded) const {
    constexpr int kNext = sizeof...(Loaded);
    if constexpr (kNext < Inputs) {
      apply<Inputs>(operation, span, use, loaded...,
                    Kind<kNext>::template load<Run>(addresses[kNext], span));
    } else {
#pragma unroll
      for (int i = 0; i < Run; ++i) use(i, operation(loaded.pixel(i)...));
    }
  }

  // Calls use(result) for each pixel of this thread's share of the whole array.
  template <class Operation, class Use>
  __device__ __forceinline__ void sweep(const Operation& operation, Use use) const {
    for (i64 run = global_thread(); run * Run < pixels; run += gridDim.x * kPointwiseThreads) {
      const Span taken = span(run);
      apply<kCount>(operation, taken, [&](int i, auto result) {
        if (i < taken.count) use(result);
      });
    }
  }
};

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
      return Output::store_as_block(arrays.addresses[kInputs], block_first, results);
    }
  }
  Output::store(arrays.addresses[kInputs], span, results);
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
    constexpr int kGroup = 16;
    __shared__ Value shares[kPointwiseThreads];
    __shared__ Value groups[N][kGroup];
    const int thread = threadIdx.x;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) {
      shares[thread] = values[slot];
      __syncthreads();
      if (thread < kGroup) groups[slot][thread] = fold(shares + thread, kGroup, slot);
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
// starts at 0.
__device__ __forceinline__ bool is_last_block(u32* arrivals) {
  bool is_last = false;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicAdd(arrivals, 1u) == gridDim.x - 1;
    __threadfence();
  }
  return __syncthreads_or(is_last);
}

// The last block to finish combines the `partials` of all. A single block needs no `arrivals`.
template <class Operation, class Arrays, class Combine, class T, int N>
__global__ void __launch_bounds__(kPointwiseThreads)
    reduce_pixels(const Operation operation, const Arrays arrays, Pixel<T, N>* partials,
                  u32* arrivals, T* total) {
  Accumulator<Combine, T, N> share, whole;
  arrays.sweep(operation, [&](auto result) { share.add(result); });
  share.store_block_result(arrivals ? partials[block_index()].samples : total);
  if (!arrivals || !is_last_block(arrivals)) return;
#pragma unroll 1
  for (u32 block = threadIdx.x; block < gridDim.x; block += kPointwiseThreads) {
    whole.add(partials[block]);
  }
  whole.store_block_result(total);
}

// If there are `copies`, a block counts in shared memory first. It keeps so many of each bin (a
// power of two), in different banks, since neighbouring pixels tend to be alike.
template <class Operation, class Arrays>
__global__ void __launch_bounds__(kPointwiseThreads)
    count_pixels(const Operation operation, const Arrays arrays, u64* counts, i64 bins,
                 int copies) {
  const auto tally = [&](auto add_one) {
    arrays.sweep(operation, [&](auto result) {
      each(result, [&](i64 bin) {
        if (u64(bin) < u64(bins)) add_one(bin);
        return bin;
      });
    });
  };
  if (copies) {
    u32* local = dynamic_shared<u32>();
    for (int i = threadIdx.x; i < bins * copies; i += kPointwiseThreads) local[i] = 0;
    __syncthreads();
    u32* own = local + (threadIdx.x & (copies - 1));
    tally([&](u32 bin) { atomicAdd(own + bin * copies, 1u); });
    __syncthreads();
    for (int bin = threadIdx.x; bin < bins; bin += kPointwiseThreads) {
      u64 count = 0;
      for (int i = 0; i < copies; ++i) count += local[bin * copies + ((i + bin) & (copies - 1))];
      if (count) atomicAdd(counts + bin, count);
    }
  } else {
    tally([&](i64 bin) { atomicAdd(counts + bin, 1ull); });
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
