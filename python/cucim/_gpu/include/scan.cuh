// Hands out places in order. For each item, `Items` has weight(i), the places that it needs, and
// take(i, first_place), which is called if it needs any. A block deals with `span` items.

constexpr int kScanThreads = 256;

template <class Items>
__global__ void __launch_bounds__(kScanThreads)
    weigh_items(const Items items, i64 count, i64 span, u64* totals) {
  const i64 begin = block_index() * span, end = min(begin + span, count);
  u64 weight = 0;
  for (i64 i = begin + threadIdx.x; i < end; i += kScanThreads) weight += items.weight(i);
  const u64 total = block_prefix_sum<kScanThreads>(weight).total;
  if (threadIdx.x == 0) totals[block_index()] = total;
}

template <class Items>
__global__ void __launch_bounds__(kScanThreads)
    place_items(const Items items, i64 count, i64 span, const u64* totals) {
  if (totals[block_index()] == 0) return;
  const i64 begin = block_index() * span, end = min(begin + span, count);
  u64 taken = 0;
  for (u32 block = threadIdx.x; block < block_index(); block += kScanThreads)
    taken += totals[block];
  taken = block_prefix_sum<kScanThreads>(taken).total;
  for (i64 first = begin; first < end; first += kScanThreads) {
    const i64 i = first + threadIdx.x;
    const u64 weight = i < end ? items.weight(i) : 0;
    const PrefixSum<u64> sum = block_prefix_sum<kScanThreads>(weight);
    if (weight) items.take(i, taken + sum.before);
    taken += sum.total;
  }
}
