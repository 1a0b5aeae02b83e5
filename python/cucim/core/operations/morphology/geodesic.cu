// One raster pass of the geodesic distance: each plane takes from the 3 by 3 pixels behind it.
//
// A block carries a tile through several planes, and its rim goes stale by a pixel with each. There
// it may read a distance before or after a neighbouring block lowers it, which comes to the same.

template <class F>
struct Pass {
  F* distances;
  const F* image;  // channels last
  i64 channels;
  Coordinates<3> size, stride;  // along the pass, and then the plane's rows and columns
  F step_costs[3][3], contrast_weight;
};

// Goes through `planes` planes after `from`, at most Rim. A tile of one row has no rim above.
template <class F, int Rows, int Columns, int Rim>
__global__ void __launch_bounds__(Rows* Columns)
    sweep_planes(const Pass<F> pass, i64 from, int direction, int planes) {
  constexpr int kRowRim = Rows > 1 ? Rim : 0, kRowReach = Rows > 1;
  __shared__ F behind[2][Rows][Columns];
  const int row = threadIdx.x / Columns, column = threadIdx.x % Columns;
  constexpr int kInnerColumns = Columns - 2 * Rim;
  i64 tile = block_index();
  const i64 across = split_off(tile, (pass.size[2] + kInnerColumns - 1) / kInnerColumns);
  const i64 y = tile * (Rows - 2 * kRowRim) + row - kRowRim;
  const i64 x = across * kInnerColumns + column - Rim;
  const bool is_inside = u64(y) < u64(pass.size[1]) && u64(x) < u64(pass.size[2]);
  const int margin =
      min(min(column, Columns - 1 - column), Rows > 1 ? min(row, Rows - 1 - row) : Rim);
  const i64 step = direction * pass.stride[0];
  i64 index = from * pass.stride[0] + y * pass.stride[1] + x * pass.stride[2];
  F distance = is_inside ? pass.distances[index] : highest<F>();
  for (int plane = 1; plane <= planes; ++plane) {
    auto& known = behind[plane % 2];
    known[row][column] = distance;
    __syncthreads();
    if (!is_inside || margin < plane) continue;
    index += step;
    const F own = distance = pass.distances[index];
    const F* here = pass.image + index * pass.channels;
#pragma unroll
    for (int down = -kRowReach; down <= kRowReach; ++down) {
#pragma unroll
      for (int right = -1; right <= 1; ++right) {
        const F least = known[row + down][column + right] + pass.step_costs[down + 1][right + 1];
        if (!(least < distance)) continue;  // as is all that lies outside
        const F* there =
            here + (down * pass.stride[1] + right * pass.stride[2] - step) * pass.channels;
        F contrast = 0;
        for (int c = 0; c < pass.channels; ++c) contrast += fabs(here[c] - there[c]);
        distance = fmin(distance, least + pass.contrast_weight * contrast);
      }
    }
    if (margin >= Rim && distance < own) pass.distances[index] = distance;
  }
}
