// Connected components by union-find over runs of pixels.
//
// A node is a run within one 32-pixel word of a row. Nodes are numbered in raster order and a
// parent never exceeds its child, so every walk ends, and a root is its component's first run
// whatever order the threads ran in.

constexpr int kThreads = 256;

// `Node` is u32 or u64.
template <class Node>
struct Forest {
  Node* parent;
  u32* filled;  // per word, the foreground
  u32* starts;  // per word, where runs begin; null for binary images, where `filled` tells
  i64 rows, width, words_per_row;
  i64 nodes_per_word, nodes_per_row;

  __device__ i64 words() const { return rows * words_per_row; }

  __device__ Node first_node(i64 row, i64 word) const {
    return row * nodes_per_row + word * nodes_per_word;
  }

  __device__ u32 starts_of(i64 index, u32 bits) const {
    return starts ? starts[index] : bits & ~(bits << 1);
  }

  // Halves the path on the way.
  __device__ Node root(Node node) const {
    for (Node above = load_fresh(parent + node); above != node;) {
      const Node next = load_fresh(parent + above);
      if (next != above) atomicMin(parent + node, next);
      node = above;
      above = next;
    }
    return node;
  }

  __device__ void unite(Node a, Node b) const {
    for (a = root(a), b = root(b); a != b;) {
      const Node low = min(a, b), high = max(a, b);
      const Node seen = atomicCAS(parent + high, high, low);
      if (seen == high) return;
      a = root(seen);
      b = low;
    }
  }
};

// Which run of its word holds `bit`.
__device__ __forceinline__ int run_at(u32 starts, int bit) {
  return __popc(starts << (kWordBits - 1 - bit)) - 1;
}

// The bits of the run that starts at `bit`.
__device__ __forceinline__ u32 run_from(u32 filled, u32 starts, int bit) {
  const u32 stops = (~filled | starts) & ~1u << bit;
  return ((stops & -stops) - 1) & ~0u << bit;
}

// T is bool for binary images, whose foreground is whatever differs from `background`.
template <class T, class Node>
__global__ void find_runs(const T* __restrict__ image, T background, Forest<Node> forest,
                          Node* weights) {
  for (const i64 index : Share{forest.words()}) {
    const i64 row = index / forest.words_per_row, word = index % forest.words_per_row;
    const T* pixels = image + row * forest.width + word * kWordBits;
    const int room = min(forest.width - word * kWordBits, i64(kWordBits));
    u32 filled = 0, starts = 0;
    if (forest.starts) {
      T previous = background;
      for (int bit = 0; bit < room; ++bit) {
        const T value = pixels[bit];
        filled |= u32(value != background) << bit;
        starts |= u32(value != background && value != previous) << bit;
        previous = value;
      }
      forest.starts[index] = starts;
    } else {
      filled = pack_word(reinterpret_cast<const u8*>(pixels), room);
      if (background) filled ^= low_bits(room);
      starts = filled & ~(filled << 1);
    }
    forest.filled[index] = filled;
    const Node first = forest.first_node(row, word);
    for (int run = 0; run < __popc(starts); ++run) {
      forest.parent[first + run] = first + run;
      if (weights) weights[first + run] = 0;
    }
  }
}

// An earlier row that touches this one; with `diagonal`, also one column to either side.
template <int N>
struct Contact {
  int row_step[N];
  int diagonal;
};

template <class T, class Node>
struct Word {
  u32 filled = 0, starts = 0;
  Node first = 0;
  const T* pixels = nullptr;

  __device__ Word(const T* image, const Forest<Node>& forest, i64 row, i64 word) {
    if (word < 0 || word >= forest.words_per_row) return;
    const i64 index = row * forest.words_per_row + word;
    filled = forest.filled[index];
    starts = forest.starts_of(index, filled);
    first = forest.first_node(row, word);
    pixels = image + row * forest.width + word * kWordBits;
  }

  __device__ bool has(int bit) const { return filled >> bit & 1; }
  __device__ Node node(int bit) const { return first + run_at(starts, bit); }
};

template <class T, class Node, int N>
__global__ void join_runs(const T* __restrict__ image, Forest<Node> forest, Lattice<N> rows,
                          const Contact<N>* __restrict__ contacts, int contact_count) {
  using Part = Word<T, Node>;
  constexpr int kLast = kWordBits - 1;
  for (const i64 index : Share{forest.words()}) {
    if (!forest.filled[index]) continue;
    const i64 row = index / forest.words_per_row, word = index % forest.words_per_row;
    const Part mine(image, forest, row, word), left(image, forest, row, word - 1);
    const auto join = [&](int bit, const Part& other, int other_bit) {
      if (!mine.has(bit) || !other.has(other_bit)) return;
      if (forest.starts && mine.pixels[bit] != other.pixels[other_bit]) return;
      forest.unite(mine.node(bit), other.node(other_bit));
    };
    const bool binary = !forest.starts;
    const Coordinates<N> here = rows.point(row);
    for (int which = 0; which < contact_count; ++which) {
      const Contact<N> contact = contacts[which];
      const i64 other_row = rows.inside(here, contact.row_step);
      if (other_row < 0) continue;
      const Part above(image, forest, other_row, word);
      const Part above_left(image, forest, other_row, word - 1);
      // Two runs that overlap meet first where one of them starts.
      u32 meetings = mine.filled & above.filled & (mine.starts | above.starts);
      if (binary && left.has(kLast) && above_left.has(kLast)) meetings &= ~1u;  // joined there
      for (; meetings; meetings &= meetings - 1) {
        join(__ffs(meetings) - 1, above, __ffs(meetings) - 1);
      }
      if (!contact.diagonal) continue;
      // A corner matters only where both rows change between the two columns.
      const u32 breaks = (mine.starts | ~mine.filled) & (above.starts | ~above.filled);
      for (u32 corners = breaks & mine.filled & above.filled << 1; corners;
           corners &= corners - 1) {
        join(__ffs(corners) - 1, above, __ffs(corners) - 2);
      }
      for (u32 corners = breaks & above.filled & mine.filled << 1; corners;
           corners &= corners - 1) {
        join(__ffs(corners) - 2, above, __ffs(corners) - 1);
      }
      if (!(binary && above.has(0))) join(0, above_left, kLast);
      if (mine.has(kLast) && !(binary && above.has(kLast))) {
        join(kLast, Part(image, forest, other_row, word + 1), 0);
      }
    }
    join(0, left, kLast);
  }
}

// Counts the roots in front of any root: whole blocks of words, then words, then runs.
template <class Node>
struct Census {
  u32* roots;      // per word, a bit for each run
  u16* in_block;   // per word
  Node* in_image;  // per block, and the total behind the last

  __device__ Node label(const Forest<Node>& forest, Node root) const {
    const Node row = root / Node(forest.nodes_per_row), rest = root % Node(forest.nodes_per_row);
    const i64 index = row * forest.words_per_row + rest / kWordBits;
    return in_image[index / kThreads] + in_block[index] + run_at(roots[index], rest % kWordBits) +
           1;
  }
};

template <class Node>
__global__ void __launch_bounds__(kThreads) count_roots(Forest<Node> forest, Census<Node> census) {
  const i64 index = i64(blockIdx.x) * kThreads + threadIdx.x;
  u32 roots = 0;
  if (index < forest.words()) {
    const int runs = __popc(forest.starts_of(index, forest.filled[index]));
    const Node first =
        forest.first_node(index / forest.words_per_row, index % forest.words_per_row);
    for (int run = 0; run < runs; ++run) {
      const Node root = forest.root(first + run);
      if (root == first + run) {
        roots |= 1u << run;
      } else {
        atomicMin(forest.parent + first + run, root);
      }
    }
  }
  const PrefixSum<int> sum = block_prefix_sum<kThreads>(__popc(roots));
  if (roots) {
    census.roots[index] = roots;
    census.in_block[index] = sum.before;
  }
  if (threadIdx.x == 0) census.in_image[blockIdx.x] = sum.total;
}

// One block turns the counts into running totals.
template <class Node>
__global__ void __launch_bounds__(kThreads) total_roots(Node* counts, i64 count) {
  const i64 each = (count + kThreads - 1) / kThreads;
  const i64 begin = min(threadIdx.x * each, count), end = min(begin + each, count);
  Node mine = 0;
  for (i64 i = begin; i < end; ++i) mine += counts[i];
  const PrefixSum<Node> sum = block_prefix_sum<kThreads>(mine);
  Node running = sum.before;
  for (i64 i = begin; i < end; ++i) {
    const Node own = counts[i];
    counts[i] = running;
    running += own;
  }
  if (threadIdx.x == 0) counts[count] = sum.total;
}

// The forest lives in the label image, each word's nodes in that word's pixels. A block reads the
// nodes of its own words, then paints over them.
template <class Node>
__global__ void __launch_bounds__(kThreads) paint_labels(Forest<Node> forest, Census<Node> census) {
  constexpr int kWords = 128, kPixels = 16 / sizeof(Node), kThreadsPerWord = kWordBits / kPixels;
  __shared__ Node labels[kWords][kWordBits + 1];
  __shared__ Node first_pixel[kWords];
  __shared__ u32 filled[kWords], starts[kWords];
  __shared__ int room[kWords];
  const i64 index = i64(blockIdx.x) * kWords + threadIdx.x;
  if (threadIdx.x < kWords) room[threadIdx.x] = 0;
  if (threadIdx.x < kWords && index < forest.words()) {
    const int slot = threadIdx.x;
    const i64 word = index % forest.words_per_row;
    const Node first = first_pixel[slot] = forest.first_node(index / forest.words_per_row, word);
    room[slot] = min(forest.width - word * kWordBits, i64(kWordBits));
    filled[slot] = forest.filled[index];
    starts[slot] = forest.starts_of(index, filled[slot]);
    for (int run = 0; run < __popc(starts[slot]); ++run) {
      labels[slot][run] = census.label(forest, forest.parent[first + run]);
    }
  }
  __syncthreads();
  for (int part = threadIdx.x; part < kWords * kThreadsPerWord; part += kThreads) {
    const int slot = part / kThreadsPerWord, bit = part % kThreadsPerWord * kPixels;
    if (bit >= room[slot]) continue;
    Bundle<Node, kPixels> painted;
    for (int i = 0; i < kPixels; ++i) {
      painted[i] = filled[slot] >> (bit + i) & 1 ? labels[slot][run_at(starts[slot], bit + i)] : 0;
    }
    store_bundle(forest.parent + first_pixel[slot] + bit, painted, room[slot] - bit);
  }
}

// Calls visit(node, bits) for each run of a word of a binary image.
template <class Node, class Visit>
__device__ __forceinline__ void each_run(const Forest<Node>& forest, i64 row, i64 word,
                                         Visit visit) {
  const u32 filled = forest.filled[row * forest.words_per_row + word];
  const u32 starts = filled & ~(filled << 1);
  Node node = forest.first_node(row, word);
  for (u32 left = starts; left; left &= left - 1)
    visit(node++, run_from(filled, starts, __ffs(left) - 1));
}

// Adds up each component's pixels, or its marked pixels, until they exceed `limit`.
template <class Node>
__global__ void weigh_components(Forest<Node> forest, const u8* markers, Node* weights,
                                 Node limit) {
  for (const i64 index : Share{forest.words()}) {
    if (!forest.filled[index]) continue;
    const i64 row = index / forest.words_per_row, word = index % forest.words_per_row;
    const i64 column = word * kWordBits;
    const u32 counted =
        markers ? pack_word(markers + row * forest.width + column, forest.width - column) : ~0u;
    each_run(forest, row, word, [&](Node node, u32 bits) {
      const Node root = forest.root(node);
      if (root != node) atomicMin(forest.parent + node, root);
      if (bits & counted && load_fresh(weights + root) <= limit) {
        atomicAdd(weights + root, Node(__popc(bits & counted)));
      }
    });
  }
}

template <class Node>
__global__ void keep_heavy(Forest<Node> forest, const Node* weights, Node limit, u8* out,
                           u32 flip) {
  for (const i64 index : Share{forest.words()}) {
    const i64 row = index / forest.words_per_row, word = index % forest.words_per_row;
    u32 kept = 0;
    each_run(forest, row, word, [&](Node node, u32 bits) {
      if (weights[forest.parent[node]] > limit) kept |= bits;
    });
    const i64 column = word * kWordBits;
    unpack_word(kept ^ flip, out + row * forest.width + column, forest.width - column);
  }
}
