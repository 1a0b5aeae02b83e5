// Dense descriptors: histograms of oriented gradients (Dalal and Triggs, CVPR 2005), and DAISY
// (Tola, Lepetit and Fua, IEEE PAMI 32(5), 2010).

constexpr double kPi = 3.141592653589793;

// The direction of a line in degrees, in [0, 180]. The four that pixels often have exactly must
// not depend on the rounding of atan2, since they lie between bins.
__device__ __forceinline__ double line_direction(double down, double across) {
  if (down == 0 || across == 0) return down == 0 ? 0 : 90;
  if (fabs(down) == fabs(across)) return down == across ? 45 : 135;
  const double degrees = atan2(down, across) * (180 / kPi);
  return degrees < 0 ? degrees + 180 : degrees;
}

// A thread makes one cell's histogram, which starts as zeros. As in scikit-image, the bins' edges
// and sums have single precision, and a pixel votes with its steepest channel.
template <class F>
__global__ void histogram_cells(const F* image, const Coordinates<3> shape,
                                const Coordinates<2> cell, const Coordinates<2> cells, int bins,
                                float* histograms) {
  const i64 index = global_thread(), pitch = shape[1] * shape[2];
  if (index >= cells[0] * cells[1]) return;
  const Coordinates<2> place = unravel(index, cells);
  float* histogram = histograms + index * bins;
  const float bin_width = float(180.0 / bins);
  for (i64 y = place[0] * cell[0]; y < (place[0] + 1) * cell[0]; ++y) {
    for (i64 x = place[1] * cell[1]; x < (place[1] + 1) * cell[1]; ++x) {
      double down = 0, across = 0, length = -1;
      for (i64 channel = 0; channel < shape[2]; ++channel) {
        const F* at = image + y * pitch + x * shape[2] + channel;
        const double dy = y > 0 && y + 1 < shape[0] ? at[pitch] - at[-pitch] : 0;
        const double dx = x > 0 && x + 1 < shape[1] ? at[shape[2]] - at[-shape[2]] : 0;
        const double steepness = sqrt(dy * dy + dx * dx);
        if (!(F(steepness) <= F(length))) down = dy, across = dx, length = steepness;
        if (length != length) break;
      }
      if (length != length) {
        for (int bin = 0; bin < bins; ++bin) histogram[bin] = not_a_number();
        return;
      }
      const double direction = line_direction(down, across);
      int bin = convert<int>(direction / bin_width);
      bin += (direction >= bin_width * float(bin + 1)) - (direction < bin_width * float(bin));
      if (bin < bins) histogram[bin] = float(histogram[bin] + length);
    }
  }
  for (int bin = 0; bin < bins; ++bin) histogram[bin] /= float(cell[0] * cell[1]);
}

enum class BlockNorm : int { l1, l1_root, l2, l2_clipped };

// A block of cells: `rows` runs of `run` bins, which lie `pitch` apart in the histograms.
struct CellBlocks {
  Coordinates<2> count;
  i64 bins, pitch;
  int rows, run;
  BlockNorm norm;

  __device__ const float* start(const float* histograms, i64 block) const {
    const Coordinates<2> place = unravel(block, count);
    return histograms + place[0] * pitch + place[1] * bins;
  }
};

constexpr double kNormEpsilon = 1e-5, kMostAfterNorm = 0.2;

// What each block is divided by, before and after it is clipped.
__global__ void find_block_norms(const float* histograms, const CellBlocks blocks,
                                 Pixel<double, 2>* norms) {
  const i64 block = global_thread();
  if (block >= blocks.count[0] * blocks.count[1]) return;
  const float* start = blocks.start(histograms, block);
  const auto sum = [&](auto term) {
    double total = 0;
    for (int row = 0; row < blocks.rows; ++row) {
      for (int i = 0; i < blocks.run; ++i) total += term(double(start[row * blocks.pitch + i]));
    }
    return total;
  };
  const auto length = [&](double scale, double most) {
    const auto square = [&](double x) { return least(x * scale, most) * least(x * scale, most); };
    return sqrt(sum(square) + kNormEpsilon * kNormEpsilon);
  };
  const double first = blocks.norm < BlockNorm::l2 ? sum([](double x) { return x; }) + kNormEpsilon
                                                   : length(1, infinity());
  const bool clips = blocks.norm == BlockNorm::l2_clipped;
  norms[block] = {{first, clips ? length(1 / first, kMostAfterNorm) : 1}};
}

template <class F>
__global__ void normalize_blocks(const float* histograms, const CellBlocks blocks,
                                 const Pixel<double, 2>* norms, F* out, i64 size) {
  i64 block = global_thread();
  if (block >= size) return;
  const i64 i = split_off(block, blocks.run), row = split_off(block, blocks.rows);
  double value = blocks.start(histograms, block)[row * blocks.pitch + i] / norms[block][0];
  if (blocks.norm == BlockNorm::l1_root) value = sqrt(value);
  if (blocks.norm == BlockNorm::l2_clipped) value = least(value, kMostAfterNorm) / norms[block][1];
  out[global_thread()] = F(value);
}

// A plane for each direction: the gradient's length, weighted by a von Mises curve about it.
template <class F>
__global__ void spread_over_directions(const F* image, const Coordinates<2> shape, int directions,
                                       F* planes) {
  const i64 index = global_thread(), size = shape[0] * shape[1];
  if (index >= size) return;
  const Coordinates<2> at = unravel(index, shape);
  const F down = at[0] + 1 < shape[0] ? image[index + shape[1]] - image[index] : 0;
  const F across = at[1] + 1 < shape[1] ? image[index + 1] - image[index] : 0;
  const F length = sqrt(down * down + across * across), angle = atan2(down, across);
  for (int i = 0; i < directions; ++i) {
    const F turn = angle - F(2 * kPi * i / directions - kPi);
    planes[i * size + index] = length * exp(F(directions / kPi) * cos(turn));
  }
}
