// The random walker (Grady, IEEE PAMI 28(11), 2006). The chance that a walk from a pixel meets a
// label first solves a linear system in the Laplacian of the pixel graph. That is applied here
// without a matrix, and the system is solved by preconditioned conjugate gradients.

#include "lattice.cuh"
#include "pointwise.cuh"

// `weights` has a plane for each axis, with the edge from each pixel to the next; 0 if there is
// none.
template <int N>
struct Graph {
  Lattice<N> lattice;
  const double* weights;
  const bool* unknown;
};

template <class F, int N>
__global__ void weigh_edges(const F* image, i64 channels, const bool* is_open, Lattice<N> lattice,
                            Pixel<double, N> sharpness, double* weights) {
  constexpr double kFaintest = 1e-10;
  for (const i64 index : Share{lattice.count()}) {
    const Coordinates<N> here = lattice.point(index);
    for (int axis = 0; axis < N; ++axis) {
      int step[N] = {};
      step[axis] = 1;
      const i64 next = lattice.inside(here, step);
      double& weight = weights[axis * lattice.count() + index] = 0;
      if (next < 0 || !is_open[index] || !is_open[next]) continue;
      double contrast = 0;
      for (int c = 0; c < channels; ++c) {
        const double gap = image[next * channels + c] - image[index * channels + c];
        contrast += gap * gap;
      }
      weight = exp(-sharpness[axis] * contrast) + kFaintest;
    }
  }
}

// At unknown pixels: the weighted sum of the neighbours' `values` or, with `laplacian`, that of the
// pixel's lead over them. It is 0 elsewhere.
template <int N>
__global__ void sum_edges(const Graph<N> graph, const double* __restrict__ values, bool laplacian,
                          double* __restrict__ out) {
  const i64 count = graph.lattice.count();
  for (const i64 index : Share{count}) {
    double sum = 0;
    if (graph.unknown[index]) {
      const double own = laplacian ? values[index] : 0;
      i64 stride = 1;
      for (int axis = N - 1; axis >= 0; stride *= graph.lattice.size[axis--]) {
        const double* weight = graph.weights + axis * count + index;
        if (index + stride < count) sum += *weight * (values[index + stride] - own);
        if (index >= stride) sum += weight[-stride] * (values[index - stride] - own);
      }
    }
    out[index] = laplacian ? -sum : sum;
  }
}

struct SquaredLead {
  double mean;
  __device__ double operator()(double value) const { return (value - mean) * (value - mean); }
};

struct Product {
  __device__ double operator()(double a, double b) const { return a * b; }
};

// The residual's square with the preconditioner, and without.
struct Norms {
  __device__ Pixel<double, 2> operator()(double residual, double scale) const {
    return {{residual * residual * scale, residual * residual}};
  }
};

// The factors below are ratios of numbers that are still on the GPU.
struct Advance {
  const double *above, *below;
  double sign;
  __device__ double operator()(double value, double direction) const {
    return value + sign * (*above / *below) * direction;
  }
};

struct Turn {
  const double *above, *below;
  __device__ double operator()(double direction, double residual, double scale) const {
    return residual * scale + *above / *below * direction;
  }
};

// Gives an unknown pixel this label if its chance beats the best so far.
struct Likelier {
  i64 label;
  template <class T>
  __device__ T operator()(T former, bool is_unknown, double chance, double best) const {
    return is_unknown && chance > best ? T(label) : former;
  }
};

struct Greater {
  __device__ double operator()(double a, double b) const { return greatest(a, b); }
};
