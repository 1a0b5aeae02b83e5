// Draws polygons into the masks of a batch of patches. A pixel is inside a polygon if the outline
// crosses its column an odd number of times above its centre. A block takes a square of a mask: its
// threads share the edges, and a crossing flips the bits of all rows below it.

constexpr int kThreads = 256;
constexpr int kSide = 64;  // of a square, so that a column's rows are the bits of a word
constexpr int kRowStep = kThreads / kSide;

struct Edge {
  double x0, y0, x1, y1;
};

struct Polygon {
  int first_edge, edge_count, value;
};

struct Square {
  double x, y, pixel_width, pixel_height;  // of the patch
  int left, top;                           // in the patch

  __device__ void cross(Edge edge, u64* columns) const {
    const double from = (min(edge.x0, edge.x1) - x) / pixel_width - left;
    const double to = (max(edge.x0, edge.x1) - x) / pixel_width - left;
    const int last = min(convert<int>(to), kSide - 1);
    for (int column = max(convert<int>(from - 1), 0); column <= last; ++column) {
      const double centre = x + (left + column + 0.5) * pixel_width;
      if ((edge.x0 <= centre) == (edge.x1 <= centre)) continue;
      const double at = edge.y0 + (centre - edge.x0) * (edge.y1 - edge.y0) / (edge.x1 - edge.x0);
      const int row = max(convert<int>(ceil((at - y) / pixel_height - 0.5) - top), 0);
      if (row < kSide) atomicXor(columns + column, ~0ull << row);
    }
  }
};

// The polygons of patch n, from the lowest to the topmost, start at firsts[n].
__global__ void __launch_bounds__(kThreads)
    draw_polygons(const Edge* edges, const Polygon* polygons, const int* firsts,
                  const double* corners, double pixel_width, double pixel_height, int size,
                  i64* masks) {
  __shared__ u64 columns[kSide];
  const int patch = blockIdx.z, left = blockIdx.x * kSide, top = blockIdx.y * kSide;
  const int column = threadIdx.x % kSide, first_row = threadIdx.x / kSide;
  const Square square = {
      corners[2 * patch], corners[2 * patch + 1], pixel_width, pixel_height, left, top};
  int values[kSide / kRowStep] = {};
  for (int n = firsts[patch]; n < firsts[patch + 1]; ++n) {
    const Polygon polygon = polygons[n];
    if (first_row == 0) columns[column] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < polygon.edge_count; i += kThreads) {
      square.cross(edges[polygon.first_edge + i], columns);
    }
    __syncthreads();
    const u64 inside = columns[column] >> first_row;
#pragma unroll
    for (int i = 0; i < kSide / kRowStep; ++i) {
      if (inside >> i * kRowStep & 1) values[i] = polygon.value;
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kSide / kRowStep; ++i) {
    const int y = top + first_row + i * kRowStep, x = left + column;
    if (y < size && x < size) masks[(i64(patch) * size + y) * size + x] = values[i];
  }
}
