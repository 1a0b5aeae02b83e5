// The search for the best partition of a histogram into several classes.

#include "pointwise.cuh"

// Every way to make `Cuts` cuts in a histogram, numbered in lexicographic order.
template <int Cuts>
struct Partitions {
  const i64* binomials;  // for each cut, how many ways the rest have, by how far it may still move
  i64 count, slack;

  // The last bin of each class but the last.
  __device__ Pixel<int, Cuts> operator[](i64 number) const {
    Pixel<int, Cuts> cuts;
    i64 later = count - 1 - number;
    int room = slack;
#pragma unroll
    for (int cut = 0; cut < Cuts; ++cut) {
      const i64* ways = binomials + cut * (slack + 1);
      int low = cut == Cuts - 1 ? int(later) : 0;
#pragma unroll 1
      for (int step = 0; step < 32 && cut < Cuts - 1 && low < room; ++step) {
        const int middle = (low + room + 1) / 2;
        ways[middle] <= later ? low = middle : room = middle - 1;
      }
      later -= ways[room = low];
      cuts[cut] = cut + slack - room;
    }
    return cuts;
  }
};

// The variance between the classes of a partition (Liao, Chen and Chung, 2001). Its rounding is
// scikit-image's, since that decides among the many partitions that are nearly as good.
template <int Cuts>
struct BetweenClasses {
  Partitions<Cuts> partitions;
  const Wide<float, 2>* sums;  // of the shares and their moments, before each bin and after all

  __device__ float of_class(int first, int last) const {
    const Wide<float, 2> before = sums[first], after = sums[last + 1];
    const float share = after[0] - before[0], moment = after[1] - before[1];
    return share > 0 && last > 0 ? moment * moment / share : 0;
  }

  __device__ Best operator()(i64 number) const {
    const Pixel<int, Cuts> cuts = partitions[number];
    float variance = of_class(0, cuts[0]) + of_class(cuts[Cuts - 1] + 1, Cuts + partitions.slack);
#pragma unroll
    for (int cut = 1; cut < Cuts; ++cut) variance += of_class(cuts[cut - 1] + 1, cuts[cut]);
    return {variance, number};
  }
};

template <int Cuts>
struct CutsOf {
  Partitions<Cuts> partitions;
  __device__ Pixel<int, Cuts> operator()(Pixel<i64, 2> best) const { return partitions[best[1]]; }
};
