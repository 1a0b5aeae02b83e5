// Morphological reconstruction in place. Values only ever move one way, towards a fixed point that
// is unique, so the order in which threads see each other's writes cannot change the result.

constexpr int kThreads = 256;
constexpr int kTileSide = 32;
constexpr int kRowsPerThread = kTileSide * kTileSide / kThreads;
constexpr int kSweeps = 2 * kTileSide;

// `tiles` counts tiles on the last two axes. A tile that changes wakes those it `reaches`.
template <class T, int N>
__global__ void __launch_bounds__(kThreads)
    spread(T* values, const T* __restrict__ limits, Lattice<N> lattice, Steps<N> sources,
           Lattice<N> tiles, Steps<N> reaches, bool rising, u8* awake, u8* awake_next,
           int* changed) {
  if (!awake[blockIdx.x]) return;
  const Coordinates<N> tile = tiles.point(blockIdx.x);
  const T sign = rising ? 1 : -1;
  const int no_step[N] = {};
  int sweep = 0;
  for (; sweep < kSweeps; ++sweep) {
    bool moved = false;
    for (int turn = 0; turn < kRowsPerThread; ++turn) {
      const int row = sweep % 2 ? kRowsPerThread - 1 - turn : turn;
      Coordinates<N> here = tile;
      here[N - 2] = tile[N - 2] * kTileSide + threadIdx.x / kTileSide * kRowsPerThread + row;
      here[N - 1] = tile[N - 1] * kTileSide + threadIdx.x % kTileSide;
      const i64 index = lattice.inside(here, no_step);
      if (index < 0) continue;
      const T own = sign * values[index], limit = sign * limits[index];
      if (!(own < limit)) continue;
      T best = own;
      for (int which = 0; which < sources.count; ++which) {
        const i64 source = lattice.inside(here, sources[which]);
        if (source >= 0) best = max(best, sign * values[source]);
      }
      if (best > own) values[index] = sign * min(best, limit), moved = true;
    }
    if (!__syncthreads_or(moved)) break;
  }
  if (threadIdx.x == 0) awake[blockIdx.x] = 0;
  if (sweep == 0) return;
  *changed = 1;
  for (int which = threadIdx.x; which < reaches.count; which += kThreads) {
    const i64 other = tiles.inside(tile, reaches[which]);
    if (other >= 0) awake_next[other] = 1;
  }
}
