// Eigenvalues of the small symmetric matrices that each pixel has.

// Values that are equal by `in_order` keep their order.
template <class F, int N, class InOrder>
__device__ __forceinline__ Pixel<F, N> sorted(Pixel<F, N> values, InOrder in_order) {
#pragma unroll
  for (int step = 0; step < (N - 1) * (N - 1); ++step) {
    const int i = step % greatest(N - 1, 1);
    const F first = values[i], second = values[i + 1];
    values[i] = in_order(first, second) ? first : second;
    values[i + 1] = in_order(first, second) ? second : first;
  }
  return values;
}

// The eigenvalues of a symmetric matrix, given its upper triangle by rows. The greatest is first.
template <int N, class F>
__device__ __forceinline__ Pixel<F, N> eigenvalues(Pixel<F, N*(N + 1) / 2> upper) {
  if constexpr (N == 2) {
    const F middle = (upper[0] + upper[2]) / 2, half = (upper[0] - upper[2]) / 2;
    const F radius = sqrt(upper[1] * upper[1] + half * half);
    return {{middle + radius, middle - radius}};
  } else {
    // Jacobi's rotations, which stay accurate where eigenvalues nearly coincide.
    F m[N][N];
#pragma unroll
    for (int i = 0; i < N * N; ++i) {
      const int row = min(i / N, i % N), column = max(i / N, i % N);
      m[i / N][i % N] = upper[row * (2 * N - 1 - row) / 2 + column];
    }
#pragma unroll 1
    for (int sweep = 0; sweep < N + int(sizeof(F)) / 4; ++sweep) {
#pragma unroll
      for (int i = 0; i < N * N; ++i) {
        const int p = i / N, q = i % N;
        if (p >= q || m[p][q] == 0) continue;
        const F cotangent = (m[q][q] - m[p][p]) / (2 * m[p][q]);
        const F t = copysign(F(1), cotangent) / (fabs(cotangent) + sqrt(cotangent * cotangent + 1));
        const F c = rsqrt(t * t + 1), s = t * c;
        m[p][p] -= t * m[p][q];
        m[q][q] += t * m[p][q];
        m[p][q] = m[q][p] = 0;
#pragma unroll
        for (int r = 0; r < N; ++r) {
          if (r == p || r == q) continue;
          const F with_p = m[r][p], with_q = m[r][q];
          m[r][p] = m[p][r] = c * with_p - s * with_q;
          m[r][q] = m[q][r] = s * with_p + c * with_q;
        }
      }
    }
    Pixel<F, N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = m[i][i];
    return sorted(values, [](F a, F b) { return a >= b; });
  }
}
