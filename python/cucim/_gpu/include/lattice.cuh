// Neighbours in C-contiguous n-dimensional arrays, and wide access at any alignment.

template <int N>
struct Lattice {
  Coordinates<N> size;

  __device__ i64 count() const {
    i64 product = 1;
    for (int axis = 0; axis < N; ++axis) product *= size[axis];
    return product;
  }

  __device__ Coordinates<N> point(i64 index) const { return unravel(index, size); }

  // The index of `from + step`, or -1 if that lies outside.
  __device__ i64 inside(const Coordinates<N>& from, const int* step) const {
    i64 index = 0;
    for (int axis = 0; axis < N; ++axis) {
      const i64 at = from[axis] + step[axis];
      if (u64(at) >= u64(size[axis])) return -1;
      index = index * size[axis] + at;
    }
    return index;
  }

  // The index of `from + step` in the extended array, or -1 where a constant stands.
  __device__ i64 extended(const Coordinates<N>& from, const int* step, Border border) const {
    i64 index = 0;
    for (int axis = 0; axis < N; ++axis) {
      const i64 at = border_index(from[axis] + step[axis], size[axis], border);
      if (at < 0) return -1;
      index = index * size[axis] + at;
    }
    return index;
  }
};

// A stack of planes over N leading axes.
template <int N>
struct Planes {
  Lattice<N> stack;
  i64 height, width;

  // The plane, top and left of this block's tile.
  __device__ Coordinates<3> tile(int rows, int columns) const {
    const u32 across = (width + columns - 1) / columns, down = (height + rows - 1) / rows;
    const u32 row = block_index() / across;
    return {{row / down, i64(row % down) * rows, i64(block_index() % across) * columns}};
  }
};

// A list of steps from a pixel to its neighbours.
template <int N>
struct Steps {
  const int* table;
  i64 count;
  __device__ const int* operator[](i64 which) const { return table + which * N; }
};

// `for (i64 i : Share{count})` visits this thread's part of [0, count).
struct Share {
  i64 count;

  struct Cursor {
    i64 index;
    __device__ i64 operator*() const { return index; }
    __device__ void operator++() { index += i64(gridDim.x) * blockDim.x; }
    __device__ bool operator!=(const Cursor& end) const { return index < end.index; }
  };

  __device__ Cursor begin() const { return {global_thread()}; }
  __device__ Cursor end() const { return {count}; }
};

template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Bundle {
  T item[Count];
  __device__ T& operator[](int i) { return item[i]; }
  __device__ const T& operator[](int i) const { return item[i]; }
};

template <class T, int Count>
__device__ __forceinline__ bool holds_bundle(const T* address) {
  return u64(address) % alignof(Bundle<T, Count>) == 0;
}

// Stores the first `room` items at most.
template <class T, int Count>
__device__ __forceinline__ void store_bundle(T* address, const Bundle<T, Count>& bundle, i64 room) {
  if (room >= Count && holds_bundle<T, Count>(address)) {
    *reinterpret_cast<Bundle<T, Count>*>(address) = bundle;
    return;
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (i < room) address[i] = bundle[i];
  }
}

// Sees what other blocks of this launch wrote.
template <class T>
__device__ __forceinline__ T load_fresh(const T* address) {
  return *const_cast<const volatile T*>(address);
}
