// Projection along parallel rays, and back. Every output is one thread's or one block's sum in a
// fixed order, so results repeat exactly.

#include "pointwise.cuh"

struct Direction {
  double cosine, sine;
};

// A thread sums one column of the image turned about its centre. The image lies in a square of
// `side` pixels that are otherwise zero, with its first pixel at `corner`.
template <class F>
__global__ void project(const F* __restrict__ image, const Coordinates<2> shape,
                        const Coordinates<2> corner, int side, const Direction* directions,
                        i64 angles, F* sinogram) {
  i64 angle = global_thread();
  const int column = int(split_off(angle, side)), centre = side / 2;
  if (angle >= angles) return;
  const Direction turn = directions[angle];
  const double start_x = centre - corner[1] + turn.cosine * (column - centre);
  const double start_y = centre - corner[0] - turn.sine * (column - centre);
  const auto sample = [&](int y, int x) {
    return u32(y) < u32(shape[0]) && u32(x) < u32(shape[1]) ? image[y * shape[1] + x] : 0;
  };
  double sum = 0;
  for (int step = -centre; step < side - centre; ++step) {
    const double x = start_x + turn.sine * step, y = start_y + turn.cosine * step;
    const int left = int(floor(x)), top = int(floor(y));
    const F across = F(x - left), down = F(y - top);
    const auto along = [&](int row) {
      return (1 - across) * sample(row, left) + across * sample(row, left + 1);
    };
    sum += (1 - down) * along(top) + down * along(top + 1);
  }
  sinogram[column * angles + angle] = F(sum);
}

// The second derivatives of the not-a-knot cubic spline through each row, of four samples or more.
// They solve a system with the diagonals 1, 4, 1, whose elimination has the factors in `pivots`.
__global__ void fit_splines(const double* rows, double* bends, i64 count, i64 size,
                            const double* pivots) {
  if (global_thread() >= count) return;
  const double* row = rows + global_thread() * size;
  double* bend = bends + global_thread() * size;
  const auto curvature = [&](i64 i) { return row[i - 1] - 2 * row[i] + row[i + 1]; };
  bend[1] = curvature(1);
  bend[size - 2] = curvature(size - 2);
  for (i64 i = 2; i < size - 2; ++i) bend[i] = (6 * curvature(i) - bend[i - 1]) * pivots[i];
  for (i64 i = size - 3; i >= 2; --i) bend[i] -= pivots[i] * bend[i + 1];
  bend[0] = 2 * bend[1] - bend[2];
  bend[size - 1] = 2 * bend[size - 2] - bend[size - 3];
}

// Each pixel sums its place in every projection, interpolated with degree 0, 1 or 3.
template <class F, int Degree>
__global__ void project_back(const double* __restrict__ projections,
                             const double* __restrict__ bends, int length,
                             const Direction* __restrict__ directions, i64 angles, F* out, i64 side,
                             bool is_circle, double scale) {
  i64 row = global_thread();
  const i64 index = row, radius = side / 2, x = split_off(row, side) - radius, y = row - radius;
  if (row >= side) return;
  const int first = -(length / 2), last = first + length - 1;
  const bool is_seen = !is_circle || x * x + y * y <= radius * radius;
  double sum = 0;
  for (i64 angle = 0; is_seen && angle < angles; ++angle) {
    const double place = x * directions[angle].cosine - y * directions[angle].sine;
    if (!(place >= first && place <= last)) continue;
    const int below = int(floor(place));
    const double share = place - below;
    const i64 at = angle * length + below - first, next = at + (below < last);
    if constexpr (Degree == 0) {
      sum += projections[place > below + 0.5 ? next : at];
    } else {
      sum += projections[at] + share * (projections[next] - projections[at]);
    }
    if constexpr (Degree == 3) {
      sum -= share * (1 - share) * ((2 - share) * bends[at] + (1 + share) * bends[next]) / 6;
    }
  }
  out[index] = F(sum * scale);
}

// The rays of one projection for the algebraic reconstruction. Each is a chord of the circle that
// fits the image, sampled at most half a pixel apart.
struct Fan {
  Direction direction;
  double shift;
  int side;

  __device__ int centre() const { return side / 2; }
};

struct Chord {
  double half, row, column, step;  // half its length, its start, and the samples' spacing
  double error;
  int steps;

  __device__ Chord(const Fan& fan, int ray) {
    const double radius = fan.centre() - 1, offset = ray + fan.shift - fan.centre();
    half = sqrt(max(radius * radius - offset * offset, 0.0));
    steps = 2 * int(ceil(2 * half));
    step = steps ? 2 * half / steps : 0;
    row = half * fan.direction.cosine - offset * fan.direction.sine;
    column = half * fan.direction.sine + offset * fan.direction.cosine;
    error = 0;
  }

  __device__ Pixel<double, 2> sample(const Fan& fan, int i) const {
    return {{row + i * (-step * fan.direction.cosine) + fan.centre(),
             column + i * (-step * fan.direction.sine) + fan.centre()}};
  }
};

constexpr int kChordWords = 6;
static_assert(sizeof(Chord) == kChordWords * sizeof(double));

// As in scikit-image, a sample in the first row or column weighs only on the next.
__device__ __forceinline__ double nearness(double sample, int pixel) {
  return pixel > 0 ? max(1 - fabs(sample - pixel), 0.0) : 0;
}

// A block measures how far one ray's sum is from the projection, over its weights' squares.
template <class F>
__global__ void __launch_bounds__(kPointwiseThreads)
    measure_rays(const F* __restrict__ image, const Fan fan, const F* projection, Chord* chords) {
  __shared__ double totals[2];
  Chord chord(fan, block_index());
  Accumulator<Sum, double, 2> share;
  for (int i = threadIdx.x; chord.steps && i <= chord.steps; i += kPointwiseThreads) {
    const Pixel<double, 2> at = chord.sample(fan, i);
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const int y = int(floor(at[0])) + corner / 2, x = int(floor(at[1])) + corner % 2;
      if (u32(y) >= u32(fan.side) || u32(x) >= u32(fan.side)) continue;
      const double weight = nearness(at[0], y) * nearness(at[1], x) * chord.step;
      share.add(Pixel<double, 2>{{weight * image[i64(y) * fan.side + x], weight * weight}});
    }
  }
  share.store_block_result(totals);
  __syncthreads();
  if (threadIdx.x != 0) return;
  chord.error = totals[1] > 0 ? (projection[block_index()] - totals[0]) / totals[1] : 0;
  chords[block_index()] = chord;
}

// Each pixel gathers the errors of the samples beside it, under a Hamming window along their ray.
template <class F>
__global__ void correct_pixels(F* image, const Fan fan, const Chord* __restrict__ chords,
                               double relaxation, F low, F high) {
  constexpr double kTurn = 6.283185307179586, kHamming = 0.46164;
  i64 y = global_thread();
  const i64 index = y, x = split_off(y, fan.side);
  if (y >= fan.side) return;
  const Direction turn = fan.direction;
  const double down = y - fan.centre(), across = x - fan.centre();
  const double along = down * turn.cosine + across * turn.sine;
  const double own_ray = across * turn.cosine - down * turn.sine + fan.centre() - fan.shift;
  const double reach = fabs(turn.cosine) + fabs(turn.sine);
  const int last_ray = convert<int>(min(floor(own_ray + reach), fan.side - 1.0));
  double change = 0;
  for (int ray = max(convert<int>(ceil(own_ray - reach)), 0); ray <= last_ray; ++ray) {
    const Chord chord = chords[ray];
    if (chord.error == 0) continue;
    const double own = (chord.half - along) / chord.step, span = reach / chord.step;
    const int last = min(convert<int>(floor(own + span)), chord.steps);
    const double phase = kTurn / (chord.steps - 1);
    for (int i = max(convert<int>(ceil(own - span)), 0); i <= last; ++i) {
      const Pixel<double, 2> at = chord.sample(fan, i);
      const double weight = nearness(at[0], int(y)) * nearness(at[1], int(x)) * chord.step;
      if (weight > 0)
        change += chord.error * weight * (1 - kHamming - kHamming * cos(F(phase * i)));
    }
  }
  image[index] = clamp(F(image[index] + relaxation * change), low, high);
}

// Whether a pixel outside the circle that fits the image is set.
template <class F>
__global__ void find_outside_circle(const F* image, const Coordinates<2> shape, bool* is_found) {
  if (global_thread() >= shape[0] * shape[1]) return;
  const Coordinates<2> at = unravel(global_thread(), shape);
  const i64 y = at[0] - shape[0] / 2, x = at[1] - shape[1] / 2,
            radius = min(shape[0], shape[1]) / 2;
  if (y * y + x * x > radius * radius && image[global_thread()] != 0) *is_found = true;
}
