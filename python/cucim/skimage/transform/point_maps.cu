// Maps of points, as pointwise operations.

#include "pointwise.cuh"

// The product of a matrix and (point, 1), and if it `Divides`, over its last element.
template <int N, bool Divides>
struct MapByMatrix {
  double matrix[N + 1][N + 1];

  template <class T>
  __device__ Pixel<double, N + 1> operator()(const Pixel<T, N>& point) const {
    Pixel<double, N + 1> product = {};
    for (int row = 0; row <= N; ++row) {
      for (int i = 0; i <= N; ++i) product[row] += matrix[row][i] * (i < N ? double(point[i]) : 1);
    }
    return Divides ? Divide{product[N] ? product[N] : 0x1p-52}(product) : product;
  }
};

struct Triangle {
  double to_barycentric[2][2], corner[2];
  double affine[2][3];
};

struct MapByTriangles {
  const Triangle* triangles;
  i64 count;

  template <class T>
  __device__ Pixel<double, 2> operator()(const Pixel<T, 2>& point) const {
    constexpr double kSlack = 2.3e-14;  // as in SciPy, so that points on an edge belong somewhere
    const double x = point[0], y = point[1];
    for (i64 which = 0; which < count; ++which) {
      const Triangle& triangle = triangles[which];
      const double dx = x - triangle.corner[0], dy = y - triangle.corner[1];
      const double a = triangle.to_barycentric[0][0] * dx + triangle.to_barycentric[0][1] * dy;
      const double b = triangle.to_barycentric[1][0] * dx + triangle.to_barycentric[1][1] * dy;
      if (!(a >= -kSlack && b >= -kSlack && a + b <= 1 + kSlack)) continue;
      const auto& affine = triangle.affine;
      return {{affine[0][0] * x + affine[0][1] * y + affine[0][2],
               affine[1][0] * x + affine[1][1] * y + affine[1][2]}};
    }
    return {{-1, -1}};
  }
};

struct SplineTerm {
  double anchor[2], weight[2];
};

struct MapBySpline {
  const SplineTerm* terms;  // one for each control point, and then those of 1, x and y
  i64 count;

  template <class T>
  __device__ Pixel<double, 2> operator()(const Pixel<T, 2>& point) const {
    constexpr double kFloor = 1e-8;  // under the logarithm, as when the weights were fitted
    const double affine[3] = {1, double(point[0]), double(point[1])};
    Pixel<double, 2> moved{{0, 0}};
    for (i64 which = 0; which < count + 3; ++which) {
      const SplineTerm& term = terms[which];
      const double dx = affine[1] - term.anchor[0], dy = affine[2] - term.anchor[1];
      const double square = dx * dx + dy * dy;
      const double basis = which < count ? square * log(square + kFloor) : affine[which - count];
      moved[0] += basis * term.weight[0];
      moved[1] += basis * term.weight[1];
    }
    return moved;
  }
};
