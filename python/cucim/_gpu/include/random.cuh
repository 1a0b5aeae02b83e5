// Random numbers that depend on a seed and a pixel's index alone.

// SplitMix64 (Steele, Lea and Flood, 2014), started for each pixel at a scrambled place.
struct Random {
  u64 state;

  __device__ Random(u64 seed, i64 index) : state(scrambled(scrambled(seed) + index)) {}

  // Between 0 and 1, and neither.
  __device__ double uniform() {
    return (double(i64(scrambled(state += 0x9e3779b97f4a7c15ull) >> 12)) + 0.5) * 0x1p-52;
  }

  // Two independent ones, by Box and Muller's method.
  template <class F>
  __device__ Pixel<F, 2> normals() {
    const F length = sqrt(-2 * log(F(uniform()))), angle = F(6.283185307179586 * uniform());
    return {{length * cos(angle), length * sin(angle)}};
  }

  __device__ double poisson(double mean) {
    if (mean >= 10) return poisson_by_rejection(mean);
    double count = 0, chance = exp(-mean), rest = uniform() - chance;
#pragma unroll 1
    for (; count < 100 && rest > 0; rest -= chance) chance *= mean / ++count;
    return mean == mean ? count : mean;
  }

  // Hoermann's transformed rejection (1993). A try fails less often than one time in three.
  __device__ double poisson_by_rejection(double mean) {
    const double b = 0.931 + 2.53 * sqrt(mean), a = 0.02483 * b - 0.059;
#pragma unroll 1
    for (int tries = 0; tries < 64; ++tries) {
      const double u = uniform() - 0.5, v = uniform(), margin = 0.5 - fabs(u);
      const double count = floor((2 * a / margin + b) * u + mean + 0.43);
      if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
      const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
      if (count >= 0 && log(height) <= count * log(mean) - mean - lgamma(count + 1)) return count;
    }
    return rint(mean);
  }

  static __device__ u64 scrambled(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
  }
};
