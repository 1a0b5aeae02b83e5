// The watershed by flooding (Vincent and Soille, IEEE PAMI 13(6), 1991), with no queue.
//
// The serial algorithm pops pixels from a queue that is ordered by height and then by age, and each
// takes the label of the neighbour that pushed it. A pixel's place in that order follows from its
// neighbours' alone, so all can be worked out together, as fixed points of `relax`:
//
//   1. Its level is the least height to which water must rise to reach it from a marker. That is a
//      reconstruction by erosion, `Spread`.
//   2. Its time counts the steps across the plateau since the water rose to that level: `Timing`.
//   3. Its source is the neighbour with the earliest (level, time): `choose_sources`.
//
// Sources form a forest whose roots are the markers, and a pixel gets its root's label. Compactness
// (Neubert and Protzel, ICPR 2014) ties the three together, so `Compact` finds them in one rule.
// Heights and levels are keys of `Order`.

#include "lattice.cuh"
#include "order_keys.cuh"
#include "relax.cuh"

// The height outside the mask, and the level where no water came.
template <class Key>
constexpr Key kDry = Key(~Key(0));
constexpr u32 kNever = ~0u;
// Markers are there at time 0. Then come pixels that raised the level, before a marker's
// neighbours.
constexpr u32 kOnRising = 1, kStepTime = 2;

template <class Key>
struct Arrival {
  Key level;
  u32 time;

  __device__ bool operator==(Arrival other) const {
    return level == other.level && time == other.time;
  }
  __device__ bool operator<(Arrival other) const {
    return level != other.level ? level < other.level : time < other.time;
  }
};

template <class Key>
struct Flood {
  Key *heights, *levels;
  u32 *times, *sources;

  __device__ Arrival<Key> arrival(i64 index) const { return {levels[index], times[index]}; }
};

template <class Real>
__device__ __forceinline__ auto height_of(Real value) {
  using Key = typename Order<Real>::Key;
  return min(Order<Real>::key(value == 0 ? Real(0) : value), Key(kDry<Key> - 1));
}

template <class T, class Real, class Label>
__global__ void place_markers(const T* image, const Label* markers, const bool* mask, i64 count,
                              Flood<typename Order<Real>::Key> flood) {
  constexpr auto kOutside = kDry<typename Order<Real>::Key>;
  for (const i64 index : Share{count}) {
    const bool is_inside = !mask || mask[index], is_marker = is_inside && markers[index];
    const auto height = is_inside ? height_of(Real(Computed<T>(image[index]))) : kOutside;
    flood.heights[index] = height;
    flood.levels[index] = is_marker ? height : kOutside;
    flood.times[index] = is_marker ? 0 : kNever;
    flood.sources[index] = index;
  }
}

#define RULE                  \
  template <class Neighbours> \
  __device__ __forceinline__ bool operator()(i64 index, Neighbours neighbours) const

// Once the levels are known: a pixel beside lower water is where the level rose, and any other is
// reached a step after its earliest neighbour of the same level. Times only fall, so this ends.
template <class Key>
struct Timing {
  Flood<Key> flood;

  RULE {
    const Key level = flood.levels[index];
    if (level == kDry<Key>) return false;
    const u32 own = flood.times[index];
    if (own <= kOnRising) return false;
    u32 time = own;
    neighbours([&](i64 other) {
      const Arrival<Key> there = flood.arrival(other);
      if (there.level < level) time = kOnRising;
      if (there.level == level && there.time != kNever) time = min(time, there.time + kStepTime);
    });
    if (time < own) flood.times[index] = time;
    return time < own;
  }
};

// Of neighbours reached together, the one wins whose own source was reached first, as in a queue.
template <class Key, int N>
__global__ void choose_sources(Flood<Key> flood, const Neighbourhood<N> around) {
  const auto first_around = [&](i64 index) {
    Arrival<Key> first = {kDry<Key>, kNever};
    around.each(index, [&](i64 other) {
      if (flood.arrival(other) < first) first = flood.arrival(other);
    });
    return first;
  };
  for (const i64 index : Share{around.lattice.count()}) {
    if (flood.levels[index] == kDry<Key> || flood.times[index] == 0) continue;
    const Arrival<Key> first = first_around(index);
    i64 source = -1;
    around.each(index, [&](i64 other) {
      if (!(flood.arrival(other) == first)) return;
      if (source < 0 || (first.time && first_around(other) < first_around(source))) source = other;
    });
    flood.sources[index] = source;
  }
}

// What the compact flood keeps for a pixel; `source` is the marker that the water comes from.
// Read and written whole. A level paired with another's source would be dried again, but only after
// it had flooded far.
struct Offer {
  u64 level;
  u32 time, source;

  __device__ Arrival<u64> arrival() const { return {level, time}; }
  __device__ Wide<u64, 2> packed() const { return {{{level, u64(source) << 32 | time}}}; }
  static __device__ Offer of(Wide<u64, 2> words) {
    return {words[0], u32(words[1]), u32(words[1] >> 32)};
  }
};

template <bool Gathering>
__global__ void copy_offers(Flood<u64> flood, Wide<u64, 2>* offers, i64 count) {
  for (const i64 index : Share{count}) {
    if constexpr (Gathering) {
      offers[index] = Offer{flood.levels[index], flood.times[index], flood.sources[index]}.packed();
    } else {
      flood.times[index] = Offer::of(offers[index]).time;
      flood.sources[index] = Offer::of(offers[index]).source;
    }
  }
}

// With compactness, a pixel's height depends on the marker that the water comes from, so a
// neighbour that is reached sooner can make a worse offer than before. Taking the best offers, and
// drying pixels whose offer was withdrawn, take turns until both have nothing to do.
template <int N, bool Drying>
struct Compact {
  const u64* heights;
  Wide<u64, 2>* taken;
  Lattice<N> lattice;
  double compactness;

  __device__ Offer offer(i64 index, const Offer& there) const {
    const Coordinates<N> here = lattice.point(index), marker = lattice.point(there.source);
    i64 square = 0;
    for (int axis = 0; axis < N; ++axis) {
      square += (here[axis] - marker[axis]) * (here[axis] - marker[axis]);
    }
    const u64 height =
        height_of(Order<double>::value(heights[index]) + compactness * sqrt(double(square)));
    if (height > there.level) return {height, kOnRising, there.source};
    return {there.level, there.time + kStepTime, there.source};
  }

  RULE {
    if (heights[index] == kDry<u64>) return false;
    const Offer own = Offer::of(taken[index]);
    if (own.time == 0 || (Drying && own.time == kNever)) return false;
    Offer best = own;
    Arrival<u64> made_at = {kDry<u64>, kNever};  // of equal offers, the earliest stands
    neighbours([&](i64 other) {
      const Offer there = Offer::of(taken[other]);
      if (there.time == kNever || !(there.arrival() < best.arrival())) return;
      if (Drying && (made_at.time != kNever || there.source != own.source)) return;
      const Offer made = offer(index, there);
      if (made.arrival() == best.arrival() ? there.arrival() < made_at
                                           : !Drying && made.arrival() < best.arrival()) {
        best = made;
        made_at = there.arrival();
      }
    });
    if (Drying && made_at.time == kNever) best = {kDry<u64>, kNever, u32(index)};
    if (best.arrival() == own.arrival() && best.source == own.source) return false;
    taken[index] = best.packed();
    return true;
  }
};

// A pixel is on a line if another basin is beside it when it is reached.
template <class Key, class Label>
struct Lines {
  Flood<Key> flood;
  const Label* markers;
  bool* lines;

  RULE {
    const Arrival<Key> own = flood.arrival(index);
    if (own.level == kDry<Key>) return false;
    const Label label = markers[flood.sources[index]];
    bool is_line = false;
    neighbours([&](i64 other) {
      const Arrival<Key> there = flood.arrival(other);
      if (there.level == kDry<Key> || markers[flood.sources[other]] == label) return;
      const bool is_earlier = there == own ? other < index : there < own;
      is_line |= is_earlier ? !lines[other] : there.time == 0;
    });
    if (is_line == lines[index]) return false;
    lines[index] = is_line;
    return true;
  }
};

template <class Label>
__global__ void paint_basins(const Label* markers, const u32* times, const u32* sources,
                             const bool* lines, i64 count, Label* out) {
  for (const i64 index : Share{count}) {
    const u32 time = times[index];
    const bool is_blank = time == kNever || (lines && time && lines[index]);
    out[index] = is_blank ? Label(0) : markers[sources[index]];
  }
}
