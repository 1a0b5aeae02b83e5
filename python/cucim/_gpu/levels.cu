// An image's distinct values, and each pixel's rank among them.

#include "order_keys.cuh"
#include "pointwise.cuh"
#include "scan.cuh"

// Items for a scan: the bins of a histogram that are not empty.
template <class T>
struct OccupiedBins {
  const i64* bins;
  u64 first;  // the value of bin 0
  T* values;
  i64 *counts, *ranks;  // the ranks are by bin

  __device__ u64 weight(i64 bin) const { return bins[bin] != 0; }
  __device__ void take(i64 bin, u64 rank) const {
    values[rank] = T(first + bin), counts[rank] = bins[bin], ranks[bin] = rank;
  }
};

// Items for a scan: the first of each run of equal values.
template <class T>
struct RunStarts {
  const T* sorted;
  T* values;
  i64* starts;

  __device__ u64 weight(i64 i) const {
    return i == 0 || key_of(sorted[i]) != key_of(sorted[i - 1]);
  }
  __device__ void take(i64 i, u64 rank) const { values[rank] = sorted[i], starts[rank] = i; }
};

struct RunLength {
  const i64* starts;
  i64 runs, total;
  __device__ i64 operator()(i64 run) const {
    return (run + 1 < runs ? starts[run + 1] : total) - starts[run];
  }
};

// Rising values, whose keys are dealt into equally wide buckets so that a search is short.
template <class T>
struct Buckets {
  const T* values;
  i64 count, bucket_bits;

  __device__ i64 bucket(u64 key) const {
    const u64 least = key_of(values[0]), span = key_of(values[count - 1]) - least;
    return (key - least) >> max(64 - __clzll(span) - int(bucket_bits), 0);
  }

  // The first rank from `low` to `high` at which `is_reached` holds of the key.
  template <class Test>
  __device__ i64 search(i64 low, i64 high, Test is_reached) const {
#pragma unroll 1
    for (int step = 0; step < 64 && low < high; ++step) {
      const i64 middle = (low + high) / 2;
      if (is_reached(key_of(values[middle]))) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  // The first rank of a bucket.
  __device__ i64 operator()(i64 wanted) const {
    return search(0, count, [&](u64 key) { return bucket(key) >= wanted; });
  }
};

template <class T>
struct RankOf {
  Buckets<T> buckets;
  const i64* firsts;

  __device__ i64 operator()(Computed<T> value) const {
    const u64 own = key_of(T(value));
    const i64* range = firsts + buckets.bucket(own);
    return buckets.search(range[0], range[1] - 1, [&](u64 key) { return key >= own; });
  }
};
