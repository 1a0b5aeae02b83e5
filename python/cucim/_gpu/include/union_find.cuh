// Disjoint sets that many threads join at once. The least node of a set becomes its root.

#include "lattice.cuh"

// `parent(node)` is an address. A root holds its own number, or a greater one.
template <class Node, class Parent>
__device__ Node find_root(Node node, Parent parent) {
  for (Node above = load_fresh(parent(node)); above < node;) {
    const Node next = load_fresh(parent(above));
    if (next < above) atomicMin(parent(node), next);  // shortens the path for those who follow
    node = above;
    above = next;
  }
  return node;
}

template <class Node, class Parent>
__device__ void unite(Node a, Node b, Parent parent) {
  for (a = find_root(a, parent), b = find_root(b, parent); a != b;) {
    const Node low = min(a, b), high = max(a, b);
    const Node seen = atomicCAS(parent(high), high, low);
    if (seen == high) return;
    a = find_root(seen, parent);
    b = low;
  }
}
