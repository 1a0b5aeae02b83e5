// Connected components by union-find over runs of pixels: within tiles in shared memory first,
// then across their seams.
//
// A node is a run within one 32-pixel word of a row, and is numbered by its first pixel. A parent
// never exceeds its child, so every walk ends, and a root is its component's first run whatever
// order the threads ran in.

#include "bit_rows.cuh"
#include "lattice.cuh"
#include "union_find.cuh"

constexpr int kThreads = 256;
constexpr int kTileWords = 4, kTileRows = 64;
static_assert(kTileWords * kTileRows == kThreads, "a thread takes a word of the tile");
constexpr int kPaintedBytes = 1024;  // a block paints as many words as there are nodes in these
constexpr int kLastBit = kWordBits - 1;

struct alignas(8) Runs {
  u32 filled, starts;

  __device__ bool has(int bit) const { return filled >> bit & 1; }
  __device__ int start_of(int bit) const { return bit - __clz(starts << (kLastBit - bit)); }

  __device__ u32 bits_from(int start) const {
    const u32 stops = (~filled | starts) & ~1u << start;
    return ((stops & -stops) - 1) & ~0u << start;
  }

  template <class Visit>
  __device__ __forceinline__ void each_start(Visit visit) const {
    for (u32 left = starts; left;) visit(take_lowest(left));
  }
};

// T is bool for binary images, and `Node` is u32 or u64.
template <class T, class Node>
struct Forest {
  static constexpr bool kBinary = kSame<T, bool>;
  const T* image;
  Node* parents;
  Runs* stored;  // per word; null for binary images, whose words are cheap to pack again
  i64 rows, width, words_per_row;
  i64 nodes_per_row, halved;  // if `halved` is 1, two pixels share a node number
  T background;

  __device__ i64 words() const { return rows * words_per_row; }
  __device__ int room(i64 word) const { return min(width - word * kWordBits, i64(kWordBits)); }
  __device__ i64 pixel(i64 row, i64 word) const { return row * width + word * kWordBits; }

  __device__ Node node(i64 row, i64 word, int start) const {
    return row * nodes_per_row + ((word * kWordBits + start) >> halved);
  }

  __device__ Runs scan(i64 row, i64 word) const {
    const T* pixels = image + pixel(row, word);
    Runs runs = {0, 0};
    if constexpr (kBinary) {
      runs.filled = pack_word(reinterpret_cast<const u8*>(pixels), room(word));
      if (background) runs.filled ^= low_bits(room(word));
      runs.starts = runs.filled & ~(runs.filled << 1);
    } else {
      T previous = background;
      for (int bit = 0; bit < room(word); previous = pixels[bit++]) {
        runs.filled |= u32(pixels[bit] != background) << bit;
        runs.starts |= u32(pixels[bit] != background && pixels[bit] != previous) << bit;
      }
    }
    return runs;
  }

  __device__ Runs runs(i64 row, i64 word) const {
    return kBinary ? scan(row, word) : stored[row * words_per_row + word];
  }

  __device__ auto parent() const {
    return [array = parents](Node node) { return array + node; };
  }

  // The root, to which the node then points directly.
  __device__ Node settle(Node node) const {
    const Node root = find_root(node, parent());
    if (root != node) atomicMin(parents + node, root);
    return root;
  }
};

// An earlier row that touches this one; with `diagonal`, also one column to either side.
template <int N>
struct Contact {
  int row_step[N];
  int diagonal;
};

template <int N>
struct Adjacency {
  Lattice<N> rows;
  const Contact<N>* contacts;
  i64 count;
};

// Joins one word's runs to those of the earlier words around it that the stage covers.
template <class T, class Node, class Stage>
struct Joiner {
  const Forest<T, Node>& forest;
  const Stage& stage;
  i64 row, word;
  Runs mine;

  __device__ const T* pixels(i64 of_row) const { return forest.image + forest.pixel(of_row, word); }

  __device__ __forceinline__ void join_above(i64 other_row, bool diagonal) const {
    if (!stage.covers(other_row, word)) return;
    const Runs other = stage.runs(other_row, word);
    const T *own = pixels(row), *others = pixels(other_row);
    // Two runs that overlap meet first where one of them starts, unless that was a word earlier.
    u32 straight = mine.filled & other.filled & (mine.starts | other.starts);
    if (straight & 1 && word > 0 && own[-1] == own[0] && others[-1] == others[0]) straight ^= 1;
    // A corner matters only where both rows change between the two columns.
    const u32 breaks = diagonal ? (mine.starts | ~mine.filled) & (other.starts | ~other.filled) : 0;
    u32 backward = breaks & mine.filled & other.filled << 1;
    u32 forward = breaks & other.filled & mine.filled << 1;
    while (straight | backward | forward) {
      int from, to;
      if (straight) {
        from = to = take_lowest(straight);
      } else if (backward) {
        from = take_lowest(backward), to = from - 1;
      } else {
        to = take_lowest(forward), from = to - 1;
      }
      if (!forest.kBinary && own[from] != others[to]) continue;
      stage.unite(row, word, mine.start_of(from), other_row, word, other.start_of(to));
    }
  }

  // Across the word's left (-1) or right (1) end.
  __device__ __forceinline__ void join_beside(i64 other_row, int side) const {
    const int end = side < 0 ? 0 : kLastBit;
    if (!mine.has(end) || u64(word + side) >= u64(forest.words_per_row)) return;
    if (!stage.covers(other_row, word + side)) return;
    const T value = pixels(row)[end], *others = pixels(other_row);
    if (value != others[end + side]) return;
    if (other_row != row && value == others[end]) return;  // that pixel leads there too
    const int start = stage.runs(other_row, word + side).start_of(kLastBit - end);
    stage.unite(row, word, mine.start_of(end), other_row, word + side, start);
  }
};

template <class T, class Node, int N, class Stage>
__device__ __forceinline__ void join_word(const Forest<T, Node>& forest,
                                          const Adjacency<N>& adjacency, i64 row, i64 word,
                                          const Stage& stage) {
  const Joiner<T, Node, Stage> joiner = {forest, stage, row, word, stage.runs(row, word)};
  if (!joiner.mine.filled) return;
  const Coordinates<N> here = adjacency.rows.point(row);
#pragma unroll 1
  for (int which = 0; which < adjacency.count; ++which) {
    const Contact<N> contact = adjacency.contacts[which];
    const i64 other_row = adjacency.rows.inside(here, contact.row_step);
    if (other_row < 0) continue;
    joiner.join_above(other_row, contact.diagonal);
    if (!contact.diagonal) continue;
#pragma unroll 1
    for (int side = -1; side <= 1; side += 2) joiner.join_beside(other_row, side);
  }
  joiner.join_beside(row, -1);
}

__device__ __forceinline__ bool share_tile(i64 row, i64 word, i64 other_row, i64 other_word) {
  return u64(row ^ other_row) < kTileRows && u64(word ^ other_word) < kTileWords;
}

struct WithinTile {
  i64 row, word;
  const Runs* words;
  u32* parents;

  __device__ static int slot(i64 row, i64 word) {
    return u32(row) % kTileRows * kTileWords + u32(word) % kTileWords;
  }
  __device__ bool covers(i64 other_row, i64 other_word) const {
    return share_tile(row, word, other_row, other_word);
  }
  __device__ Runs runs(i64 row, i64 word) const { return words[slot(row, word)]; }

  // The skew spreads the words' first runs over the banks.
  __device__ auto parent() const {
    return [array = parents](u32 node) { return array + node + node / kWordBits; };
  }

  __device__ void unite(i64 row, i64 word, int start, i64 other_row, i64 other_word,
                        int other_start) const {
    ::unite<u32>(slot(row, word) * kWordBits + start,
                 slot(other_row, other_word) * kWordBits + other_start, parent());
  }
};

template <class T, class Node>
struct AcrossSeams {
  i64 row, word;
  const Forest<T, Node>& forest;

  __device__ bool covers(i64 other_row, i64 other_word) const {
    return !share_tile(row, word, other_row, other_word);
  }
  __device__ Runs runs(i64 row, i64 word) const { return forest.runs(row, word); }

  __device__ void unite(i64 row, i64 word, int start, i64 other_row, i64 other_word,
                        int other_start) const {
    ::unite(forest.node(row, word, start), forest.node(other_row, other_word, other_start),
            forest.parent());
  }
};

// Also clears the `weights` of the tile's roots, unless that is null.
template <class T, class Node, int N>
__global__ void __launch_bounds__(kThreads)
    join_tiles(const Forest<T, Node> forest, const Adjacency<N> adjacency, Node* weights) {
  __shared__ Runs words[kThreads];
  __shared__ u32 parents[kThreads * (kWordBits + 1)];
  i64 top = block_index();
  const i64 left =
      split_off(top, (forest.words_per_row + kTileWords - 1) / kTileWords) * kTileWords;
  top *= kTileRows;
  const i64 row = top + threadIdx.x / kTileWords, word = left + threadIdx.x % kTileWords;
  const bool is_inside = row < forest.rows && word < forest.words_per_row;
  const WithinTile tile = {row, word, words, parents};
  const Runs mine = words[threadIdx.x] = is_inside ? forest.scan(row, word) : Runs{0, 0};
  if (!forest.kBinary && is_inside) forest.stored[row * forest.words_per_row + word] = mine;
  const u32 first = threadIdx.x * kWordBits;
  mine.each_start([&](int start) { *tile.parent()(first + start) = first + start; });
  __syncthreads();
  join_word(forest, adjacency, row, word, tile);
  __syncthreads();
  mine.each_start([&](int start) {
    const u32 root = find_root(first + start, tile.parent()), slot = root / kWordBits;
    const Node node = forest.node(row, word, start);
    forest.parents[node] =
        forest.node(top + slot / kTileWords, left + slot % kTileWords, root % kWordBits);
    if (weights && root == first + start) weights[node] = 0;
  });
}

// The words on a flat image's seams, or else all words.
template <class T, class Node, int N>
__global__ void join_seams(const Forest<T, Node> forest, const Adjacency<N> adjacency, i64 count) {
  const i64 top_words = (forest.rows + kTileRows - 1) / kTileRows * forest.words_per_row;
  for (i64 row : Share{count}) {
    i64 word;
    if (N > 1 || row < top_words) {
      word = split_off(row, forest.words_per_row);
      if (N == 1) row *= kTileRows;
    } else {
      row -= top_words;
      const i64 side = split_off(row, (forest.words_per_row - 1) / kTileWords * 2);
      word = (side / 2 + 1) * kTileWords - side % 2;
    }
    join_word(forest, adjacency, row, word, AcrossSeams<T, Node>{row, word, forest});
  }
}

// Marks a root that holds how many roots of its block of words come before it.
template <class Node>
constexpr Node kRanked = Node(1) << (8 * sizeof(Node) - 1);

template <class T, class Node>
__global__ void __launch_bounds__(kThreads) rank_roots(const Forest<T, Node> forest, Node* counts) {
  i64 row = global_thread();
  const i64 word = split_off(row, forest.words_per_row);
  Runs roots = {0, 0};
  if (row < forest.rows) {
    forest.runs(row, word).each_start([&](int start) {
      const Node node = forest.node(row, word, start);
      roots.starts |= u32(forest.settle(node) == node) << start;
    });
  }
  PrefixSum<int> sum = block_prefix_sum<kThreads, int>(__popc(roots.starts));
  roots.each_start([&](int start) {
    forest.parents[forest.node(row, word, start)] = kRanked<Node> | sum.before++;
  });
  if (threadIdx.x == 0) counts[block_index()] = sum.total;
}

// One block turns the counts into running totals.
template <class Node>
__global__ void __launch_bounds__(kThreads) total_roots(Node* counts, i64 count) {
  const i64 each = (count + kThreads - 1) / kThreads;
  const i64 begin = min(threadIdx.x * each, count), end = min(begin + each, count);
  Node mine = 0;
#pragma unroll 1
  for (i64 i = begin; i < end; ++i) mine += counts[i];
  const PrefixSum<Node> sum = block_prefix_sum<kThreads>(mine);
  Node running = sum.before;
#pragma unroll 1
  for (i64 i = begin; i < end; ++i) {
    const Node own = counts[i];
    counts[i] = running;
    running += own;
  }
  if (threadIdx.x == 0) counts[count] = sum.total;
}

// The forest lives in the label image, so labelling needs no memory of its own. A block reads the
// nodes of its words and then paints over them. Another block's root may have been painted
// already; it then holds the very label that is sought.
template <class T, class Node>
__global__ void __launch_bounds__(kThreads)
    paint_labels(const Forest<T, Node> forest, const Node* totals) {
  constexpr int kWords = kPaintedBytes / sizeof(Node);
  constexpr int kPixels = 16 / sizeof(Node), kThreadsPerWord = kWordBits / kPixels;
  __shared__ Node labels[kWords][kWordBits + 1];
  __shared__ Node first_pixels[kWords];
  __shared__ Runs words[kWords];
  __shared__ int rooms[kWords];
  if (threadIdx.x < kWords) {
    i64 row = i64(block_index()) * kWords + threadIdx.x;
    const i64 word = split_off(row, forest.words_per_row);
    const Node first = first_pixels[threadIdx.x] = forest.pixel(row, word);
    const Runs mine = words[threadIdx.x] = row < forest.rows ? forest.runs(row, word) : Runs{0, 0};
    rooms[threadIdx.x] = row < forest.rows ? forest.room(word) : 0;
    mine.each_start([&](int start) {
      const Node root = min(forest.parents[first + start], Node(first + start));
      Node label = load_fresh(forest.parents + root);
      if (label & kRanked<Node>) {
        i64 root_row = root;
        const i64 root_word = split_off(root_row, forest.width) / kWordBits;
        label = totals[(root_row * forest.words_per_row + root_word) / kThreads] +
                (label ^ kRanked<Node>)+1;
      }
      labels[threadIdx.x][start] = label;
    });
  }
  __syncthreads();
  for (int part = threadIdx.x; part < kWords * kThreadsPerWord; part += kThreads) {
    const int slot = part / kThreadsPerWord, bit = part % kThreadsPerWord * kPixels;
    const Runs runs = words[slot];
    Bundle<Node, kPixels> painted;
    for (int i = 0; i < kPixels; ++i)
      painted[i] = runs.has(bit + i) ? labels[slot][runs.start_of(bit + i)] : 0;
    store_bundle(forest.parents + first_pixels[slot] + bit, painted, rooms[slot] - bit);
  }
}

// Adds up each component's pixels, or its marked pixels, until they exceed `limit`.
template <class Node>
__global__ void weigh_components(const Forest<bool, Node> forest, const u8* markers, Node* weights,
                                 Node limit) {
  for (i64 row : Share{forest.words()}) {
    const i64 word = split_off(row, forest.words_per_row);
    const Runs runs = forest.runs(row, word);
    const u32 counted = markers && runs.filled
                            ? pack_word(markers + forest.pixel(row, word), forest.room(word))
                            : ~0u;
    runs.each_start([&](int start) {
      const Node root = forest.settle(forest.node(row, word, start));
      const Node weight = __popc(runs.bits_from(start) & counted);
      if (weight && load_fresh(weights + root) <= limit) atomicAdd(weights + root, weight);
    });
  }
}

template <class Node>
__global__ void keep_heavy(const Forest<bool, Node> forest, const Node* weights, Node limit,
                           u8* out) {
  for (i64 row : Share{forest.words()}) {
    const i64 word = split_off(row, forest.words_per_row);
    const Runs runs = forest.runs(row, word);
    u32 kept = 0;
    runs.each_start([&](int start) {
      if (weights[forest.parents[forest.node(row, word, start)]] > limit)
        kept |= runs.bits_from(start);
    });
    unpack_word(forest.background ? ~kept : kept, out + forest.pixel(row, word), forest.room(word));
  }
}
