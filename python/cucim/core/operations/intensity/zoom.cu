// Zoom by area averaging.

#include "pointwise.cuh"

struct ZoomedAxis {
  i64 size, scaled, shift;

  // The first old sample that a new one touches, and the end of them.
  __device__ Coordinates<2> touched(i64 place) const {
    const i64 shown = clamp(place + shift, 0ll, scaled - 1);
    Coordinates<2> ends = {{shown * size, (shown + 1) * size + scaled - 1}};
    split_off(ends[0], scaled), split_off(ends[1], scaled);
    return ends;
  }
};

// Takes the index of a pixel. Integers are rounded down.
template <class T>
struct Zoom {
  const T* image;
  ZoomedAxis down, across;

  __device__ double operator()(i64 plane) const {
    const Coordinates<2> columns = across.touched(split_off(plane, across.size));
    const Coordinates<2> rows = down.touched(split_off(plane, down.size));
    double sum = 0;
    for (i64 y = rows[0]; y < rows[1]; ++y) {
      const T* row = image + (plane * down.size + y) * across.size;
      for (i64 x = columns[0]; x < columns[1]; ++x) sum += Computed<T>(row[x]);
    }
    const double mean = sum / ((rows[1] - rows[0]) * (columns[1] - columns[0]));
    return kIsFloat<T> ? mean : floor(mean);
  }
};
