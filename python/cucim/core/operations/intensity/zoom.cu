// Zoom by area averaging.

#include "pointwise.cuh"

template <class Index>
struct ZoomedAxis {
  Index size, scaled, shift;

  // The first old sample that a new one touches, and the end of them.
  __device__ Pixel<Index, 2> touched(Index place) const {
    const Index shown = clamp<Index>(place + shift, 0, scaled - 1);
    Pixel<Index, 2> ends = {{shown * size, (shown + 1) * size + scaled - 1}};
    split_off(ends[0], scaled), split_off(ends[1], scaled);
    return ends;
  }
};

// Takes the index of a pixel. Integers are rounded down.
template <class T, class Index>
struct Zoom {
  const T* image;
  ZoomedAxis<Index> down, across;

  __device__ double operator()(Index plane) const {
    const auto columns = across.touched(split_off(plane, across.size));
    const auto rows = down.touched(split_off(plane, down.size));
    double sum = 0;
#pragma unroll 1
    for (Index y = rows[0]; y < rows[1]; ++y) {
      const T* row = image + (plane * down.size + y) * across.size;
#pragma unroll 1
      for (Index x = columns[0]; x < columns[1]; ++x) sum += Computed<T>(row[x]);
    }
    const double mean = sum / ((rows[1] - rows[0]) * (columns[1] - columns[0]));
    return kIsFloat<T> ? mean : floor(mean);
  }
};
