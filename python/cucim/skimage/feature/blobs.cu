// Pruning of blobs. A blob is its N coordinates, then `Sigmas` widths: one, or one for each axis.

// The share of a disk or ball of `radius` <= 1 that lies in one of radius 1, `distance` away.
template <int N>
__device__ double overlap(double distance, double radius) {
  constexpr double kPi = 3.141592653589793;
  const double d = distance, r = radius;
  if (d > 1 + r) return 0;
  if (d <= 1 - r) return 1;
  if (N == 2) {
    const double near = acos(clamp((d * d + 1 - r * r) / (2 * d), -1.0, 1.0));
    const double far = acos(clamp((d * d + r * r - 1) / (2 * d * r), -1.0, 1.0));
    return (near + r * r * far - d * sin(near)) / (kPi * r * r);
  }
  const double depth = 1 + r - d;
  return depth * depth * (d * d + 2 * d * (1 + r) - 3 * (1 - r) * (1 - r)) / (16 * d * r * r * r);
}

// A blob goes if more than `most` of it lies in a wider one, or in a later one as wide.
template <int N, int Sigmas>
__global__ void prune_blobs(const Pixel<double, N + Sigmas>* blobs, i64 count, double most,
                            bool* is_kept) {
  constexpr int kWidth = N + Sigmas - 1;
  const i64 index = global_thread();
  if (index >= count) return;
  const auto own = blobs[index];
  bool stays = own[kWidth] > 0;
  for (i64 i = 0; i < count && stays; ++i) {
    const auto other = blobs[i];
    if (other[kWidth] < own[kWidth] || (other[kWidth] == own[kWidth] && i <= index)) continue;
    const auto sigma = [&](int axis) { return other[N + axis % Sigmas]; };
    if (fabs(other[0] - own[0]) > 2 * N * sigma(0)) continue;
    double squares = 0;
    for (int axis = 0; axis < N; ++axis) {
      const double offset = (other[axis] - own[axis]) / sigma(axis);
      squares += offset * offset;
    }
    stays = !(overlap<N>(sqrt(squares / N), own[kWidth] / other[kWidth]) > most);
  }
  is_kept[index] = stays;
}
