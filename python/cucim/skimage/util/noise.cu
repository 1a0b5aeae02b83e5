// Kinds of noise. Each takes a generator, the value, the value of black, and perhaps more.

#include "pointwise.cuh"
#include "random.cuh"

template <class Kind, class Stored>
struct Noisy {
  Kind kind;
  u64 seed;
  const Stored* extremes;
  bool clips;

  template <class... More>
  __device__ double operator()(i64 index, double value, More... more) const {
    const double black = Computed<Stored>(extremes[0]) < 0 ? -1 : 0;
    const double noisy = kind(Random(seed, index), value, black, more...);
    return clips ? clamp(noisy, black, 1.0) : noisy;
  }
};

struct Normal {
  bool is_relative;
  __device__ double operator()(Random random, double value, double, double mean,
                               double variance) const {
    const double noise = mean + sqrt(variance) * random.normals<double>()[0];
    return value + (is_relative ? value * noise : noise);
  }
};

struct Poisson {
  double step;  // the intensity of one count
  __device__ double operator()(Random random, double value, double black) const {
    return random.poisson((value - black) / step) * step + black;
  }
};

struct Grains {
  double amount, salty;
  __device__ double operator()(Random random, double value, double black) const {
    return random.uniform() >= amount ? value : random.uniform() < salty ? 1 : black;
  }
};
