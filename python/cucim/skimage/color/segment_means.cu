// The mean colour of each segment of a list of colours. A block takes a segment, so that the
// order of the sum is fixed.

#include "pointwise.cuh"

template <class T>
__global__ void __launch_bounds__(kPointwiseThreads)
    segment_means(const Pixel<T, 3>* colors, const i64* ends, double* means) {
  const i64 first = block_index() ? ends[block_index() - 1] : 0, end = ends[block_index()];
  Accumulator<Sum, double, 3> share;
  for (i64 i = first + threadIdx.x; i < end; i += kPointwiseThreads) share.add(colors[i]);
  double* mean = means + 3 * i64(block_index());
  share.store_block_result(mean);
  if (threadIdx.x < 3) mean[threadIdx.x] /= double(end - first);
}
