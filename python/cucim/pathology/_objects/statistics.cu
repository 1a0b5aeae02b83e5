// Puts what the regions family has measured into the rows that statistics.py describes.

#include "common.cuh"

struct Measured {
  const i64 *pixels, *boxes;
  const double *centroids, *tensors, *means, *deviations, *limits;
};

struct Depths {
  i64 mean, squares, limits;
};

__global__ void pack_statistics(const Measured in, const Depths depths, const Coordinates<2> corner,
                                i64 count, double* values) {
  const i64 region = global_thread(), channels = depths.mean - 2;
  if (region >= count) return;
  const auto at = [&](const auto* rows, i64 row) { return double(rows[row * count + region]); };
  const auto put = [&](double value) {
    values[region] = value;
    values += count;
  };

  const double size = at(in.pixels, 0);
  put(size);
  for (i64 i = 0; i < depths.mean; ++i) {
    put(i < 2 ? at(in.centroids, i) + corner[i % 2] : at(in.means, i - 2));
  }
  for (i64 i = 0; i < depths.squares; ++i) {  // an inertia tensor has x's variance first
    put(size *
        (i < 2 ? at(in.tensors, 3 - 3 * i) : at(in.deviations, i - 2) * at(in.deviations, i - 2)));
  }
  for (int end = 0; end < 2; ++end) {
    for (i64 i = 0; i < depths.limits; ++i) {
      put(i < 2 ? at(in.boxes, 2 * end + i) + corner[i % 2] - end
                : at(in.limits, end * channels + i - 2));
    }
  }
  if (depths.squares) put(-size * at(in.tensors, 1));
}
