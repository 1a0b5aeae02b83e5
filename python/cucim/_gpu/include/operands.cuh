// How the pointwise family reaches its arrays.

constexpr int kPointwiseThreads = 256;

// Which pixels a thread takes. `wide` says that the run is whole and aligned.
struct Span {
  i64 first;
  int count;
  bool wide;
};

// A contiguous array. `Channels` is 0 for single values. Planar channels are `plane` apart, others
// adjacent.
template <class T, int Channels, bool Planar>
struct Operand {
  using Sample = T;
  static constexpr int kChannels = Channels ? Channels : 1;
  static constexpr bool kIsInterleaved = !Planar && Channels > 1 && Channels <= 8;

  struct Address {
    void* data;
    i64 plane;  // samples from one channel of a pixel to the next
  };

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
    if (Planar && pixel < address.plane) return static_cast<T*>(address.data) + pixel;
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

// An input with any strides, whose pixels form a grid of two `Axes` or more.
template <class T, int Channels, int Axes>
struct StridedOperand {
  using Sample = T;
  using Packed = Operand<T, Channels, false>;

  struct Address {
    const T* data;
    i64 plane;
    Coordinates<Axes - 1> rows, row_steps;
    i64 width, step;

    __device__ const T* row(i64 number) const {
      const Coordinates<Axes - 1> position = unravel(number, rows);
      const T* start = data;
#pragma unroll
      for (int axis = 0; axis < Axes - 1; ++axis) start += position[axis] * row_steps[axis];
      return start;
    }
  };

  template <int Run>
  static __device__ __forceinline__ auto load(const Address& address, Span span) {
    typename Packed::template Samples<Run> samples;
    i64 row = span.first, column = split_off(row, address.width);
    const T* pixel = address.row(row) + column * address.step;
    const bool is_in_one_row = span.count == Run && column + Run <= address.width;
#pragma unroll
    for (int i = 0; i < Run; ++i) {
#pragma unroll
      for (int c = 0; c < Packed::kChannels; ++c) samples.at(i, c) = pixel[c * address.plane];
      if (is_in_one_row || (i + 1 < span.count && ++column < address.width)) {
        pixel += address.step;
      } else if (i + 1 < span.count) {
        pixel = address.row(++row), column = 0;
      }
    }
    return samples;
  }
};

// An input that is stored nowhere: each pixel's index in C order. Runs are then of one pixel.
struct PlaceOperand {
  struct Address {
    i64 unused;
  };

  struct Place {
    i64 index;
    __device__ i64 pixel(int) const { return index; }
  };

  template <int Run>
  static __device__ __forceinline__ Place load(Address, Span span) {
    static_assert(Run == 1);
    return {span.first};
  }
};

template <class First, class... Rest>
struct Addresses {
  typename First::Address first;
  Addresses<Rest...> rest;
};
template <class Last>
struct Addresses<Last> {
  typename Last::Address first;
};

template <int I, class List>
__device__ __forceinline__ const auto& nth_address(const List& list) {
  if constexpr (I == 0) {
    return list.first;
  } else {
    return nth_address<I - 1>(list.rest);
  }
}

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
  Addresses<Kinds...> addresses;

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
                    Kind<kNext>::template load<Run>(nth_address<kNext>(addresses), span));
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
