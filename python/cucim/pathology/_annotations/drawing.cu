// Draws polygons into the masks of a batch of patches. A pixel is inside a polygon if the outline
// crosses its column an odd number of times above its centre. Each thread has a column, so that
// neighbouring threads write neighbouring pixels.

struct Edge {
  double x0, y0, x1, y1;
};

struct Polygon {
  int first_edge, edge_count, value;
};

// Marks the crossings of one polygon in the mask itself, above any value.
constexpr i64 kCrossed = i64(1) << 32;

// The polygons of patch n, from the lowest to the topmost, start at firsts[n].
__global__ void draw_polygons(const Edge* edges, const Polygon* polygons, const int* firsts,
                              const double* corners, double pixel_width, double pixel_height,
                              int size, i64* masks) {
  const int patch = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= size) return;
  i64* pixels = masks + i64(patch) * size * size + column;
  const double x = corners[2 * patch] + (column + 0.5) * pixel_width, top = corners[2 * patch + 1];

  for (int n = firsts[patch]; n < firsts[patch + 1]; ++n) {
    const Polygon polygon = polygons[n];
    int first = size, last = 0;
    for (int i = 0; i < polygon.edge_count; ++i) {
      const Edge edge = edges[polygon.first_edge + i];
      if ((edge.x0 <= x) == (edge.x1 <= x)) continue;
      const double y = edge.y0 + (x - edge.x0) * (edge.y1 - edge.y0) / (edge.x1 - edge.x0);
      const int row = int(clamp(ceil((y - top) / pixel_height - 0.5), 0.0, double(size)));
      if (row < size) pixels[row * size] ^= kCrossed;
      if (row < first) first = row;
      if (row > last) last = row;
    }
    bool is_inside = false;
    for (int row = first; row <= last && row < size; ++row) {
      const i64 below = pixels[row * size];
      is_inside ^= (below & kCrossed) != 0;
      pixels[row * size] = is_inside ? polygon.value : below & ~kCrossed;
    }
  }
}
