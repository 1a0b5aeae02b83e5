// The steps of the active contours: Chan and Vese's (IEEE Transactions on Image Processing 10(2),
// 2001), and the morphological snakes of Marquez-Neila, Baumela and Alvarez (IEEE PAMI 36(1),
// 2014), whose level set is binary and is smoothed by erosions and dilations with short lines or
// planes.

#include "lattice.cuh"
#include "pointwise.cuh"

template <int N>
struct Checkerboard {
  Coordinates<N> shape;
  i64 side;

  __device__ bool operator()(i64 index) const {
    Coordinates<N> here = unravel(index, shape);
    i64 squares = 0;
    for (int axis = 0; axis < N; ++axis) split_off(here[axis], side), squares += here[axis];
    return squares % 2;
  }
};

template <int N>
struct Disk {
  Coordinates<N> shape;
  Pixel<double, N> centre;
  double radius;

  __device__ bool operator()(i64 index) const {
    const Coordinates<N> here = unravel(index, shape);
    double squares = 0;
    for (int axis = 0; axis < N; ++axis) {
      squares += (here[axis] - centre[axis]) * (here[axis] - centre[axis]);
    }
    return sqrt(squares) < radius;
  }
};

// Takes the gradient.
template <class F>
struct Flatness {
  F alpha;

  template <int N>
  __device__ F operator()(Pixel<F, N> slope) const {
    F squares = 0;
    for (int axis = 0; axis < N; ++axis) squares += slope[axis] * slope[axis];
    return 1 / sqrt(1 + alpha * sqrt(squares));
  }
};

// The intensity and the weight inside, and the same outside. A soft level set weighs by degrees.
template <bool Soft>
struct SplitSums {
  template <class T, class Level>
  __device__ Pixel<double, 4> operator()(T value, Level level) const {
    const double inside = Soft ? 0.5 + atan(double(level)) / 3.141592653589793 : level > 0;
    return {{value * inside, inside, value * (1 - inside), 1 - inside}};
  }
};

struct SquaredGap {
  template <class F>
  __device__ double operator()(F a, F b) const {
    return double(a - b) * double(a - b);
  }
};

// Chan and Vese's model, in the semi-implicit scheme of Getreuer (2012).
template <class F>
struct ChanVese {
  const F *image, *levels;
  const double* sums;  // of SplitSums
  i64 height, width;
  F length_weight, inside_weight, outside_weight;

  struct Site {
    F own, beside[4];  // left, right, above, below
    F inside_cost, outside_cost;

    __device__ F slope(int axis) const { return (beside[2 * axis + 1] - beside[2 * axis]) / 2; }
    __device__ F spike() const { return 1 / (1 + own * own); }
  };

  __device__ Site site(i64 index) const {
    i64 y = index;
    const i64 x = split_off(y, width);
    const F* at = levels + index;
    const auto cost = [&](int part) {
      const F gap = image[index] - F(sums[part + 1] ? sums[part] / sums[part + 1] : 0);
      return gap * gap;
    };
    return {*at,
            {at[-(x > 0)], at[x + 1 < width], at[y ? -width : 0], at[y + 1 < height ? width : 0]},
            inside_weight * cost(0),
            outside_weight * cost(2)};
  }
};

template <class F>
__global__ void evolve_levels(const ChanVese<F> model, F time_step, F* out) {
  for (const i64 index : Share{model.height * model.width}) {
    const auto site = model.site(index);
    F pull = 0, stiffness = 0;
    for (int side = 0; side < 4; ++side) {
      const F along = site.beside[side] - site.own, across = site.slope(1 - side / 2);
      const F weight = 1 / sqrt(F(1e-16) + along * along + across * across);
      pull += weight * site.beside[side];
      stiffness += weight;
    }
    const F rate = time_step * site.spike();
    const F force = model.length_weight * pull + (site.outside_cost - site.inside_cost);
    out[index] = (site.own + rate * force) / (1 + model.length_weight * rate * stiffness);
  }
}

template <class F>
__global__ void find_energies(const ChanVese<F> model, F* out) {
  for (const i64 index : Share{model.height * model.width}) {
    const auto site = model.site(index);
    const F inside = SplitSums<true>{}(1, site.own)[1];
    out[index] = site.inside_cost * inside + site.outside_cost * (1 - inside) +
                 model.length_weight * site.spike() * hypot(site.slope(0), site.slope(1));
  }
}

// A binary level set at one pixel, for the morphological snakes.
template <int N>
struct Front {
  const i8* levels;
  Lattice<N> lattice;
  i64 index;

  // As numpy.gradient takes it.
  template <class F, class T>
  __device__ F slope(const T* values, int axis) const {
    i64 stride = 1;
    for (int later = axis + 1; later < N; ++later) stride *= lattice.size[later];
    const i64 at = lattice.point(index)[axis];
    const int back = at > 0, forth = at + 1 < lattice.size[axis];
    return (F(values[index + forth * stride]) - F(values[index - back * stride])) / (back + forth);
  }

  // One bit for each of the 3^N pixels around, in raster order. The outside is 0.
  __device__ u32 pattern() const {
    const Coordinates<N> here = lattice.point(index);
    u32 bits = 0;
#pragma unroll
    for (int bit = 0; bit < (N == 2 ? 9 : 27); ++bit) {
      const int step[] = {bit / 9 - 1, bit / 3 % 3 - 1, bit % 3 - 1};
      const i64 other = lattice.inside(here, step + 3 - N);
      bits |= u32(other >= 0 && levels[other]) << bit;
    }
    return bits;
  }

  __device__ i8 moved(double inwards) const {
    return inwards > 0 ? 1 : inwards < 0 ? 0 : levels[index];
  }
};

// Whether some shape around a pixel is full or, if not `eroding`, whether none is empty.
template <int N>
struct Shapes {
  const u32* patterns;
  i64 count;
  bool eroding;
  const bool* allowed;  // where pixels may change; null for everywhere

  __device__ i8 operator()(const Front<N>& front) const {
    if (allowed && !allowed[front.index]) return front.levels[front.index];
    const u32 spoilers = eroding ? ~front.pattern() : front.pattern();
    bool is_clean = false;
    for (int i = 0; i < count; ++i) is_clean |= !(patterns[i] & spoilers);
    return is_clean == eroding;
  }
};

// Pixels at the front go to the side whose mean they are nearer to.
template <class F, int N>
struct Competition {
  const F* image;
  const double* sums;
  double inside_weight, outside_weight;

  __device__ i8 operator()(const Front<N>& front) const {
    bool is_at_front = false;
    for (int axis = 0; axis < N; ++axis) {
      is_at_front |= front.template slope<float>(front.levels, axis) != 0;
    }
    const double inner = image[front.index] - sums[0] / (sums[1] + 1e-8);
    const double outer = image[front.index] - sums[2] / (sums[3] + 1e-8);
    return front.moved(
        is_at_front ? outside_weight * (outer * outer) - inside_weight * (inner * inner) : 0);
  }
};

// The front slides down the image's slope.
template <class F, int N>
struct Attraction {
  const F* image;

  __device__ i8 operator()(const Front<N>& front) const {
    F agreement = 0;
    for (int axis = 0; axis < N; ++axis) {
      agreement +=
          front.template slope<F>(image, axis) * front.template slope<F>(front.levels, axis);
    }
    return front.moved(agreement);
  }
};

template <class Rule, int N>
__global__ void move_front(const Rule rule, const i8* levels, Lattice<N> lattice, i8* out) {
  for (const i64 index : Share{lattice.count()})
    out[index] = rule(Front<N>{levels, lattice, index});
}
