// Statistics of the values under a footprint, as scikit-image's rank filters define them.

struct Settings {
  double low, high;  // two fractions of the population, or two distances from the centre's value
  double top;        // the brightest level
  const double* log2_of;  // every count, for the entropy, and 1 more than every byte
};

template <class T, class Window>
struct Sample {
  // Sums of integers are exact, and their quotients are cut towards zero.
  using Number = Choose<kIsFloat<T>, double, Choose<sizeof(T) == 1, int, i64>>;
  // scikit-image counts these types in bins from 0 to `top`, and some results show it.
  static constexpr bool kBinned = kSame<T, u8> || kSame<T, u16>;

  struct Tally {
    Number count = 0, sum = 0;
    __device__ double mean() const { return double(sum) / count; }
  };

  struct Range {
    Number low, high;
  };

  const Window& window;
  Number centre;
  int population;
  Settings settings;

  __device__ Number top() const { return convert<Number>(settings.top); }
  __device__ double middle() const {
    return kIsFloat<T> ? settings.top / 2 : floor((settings.top + 1) / 2);
  }

  template <class Wanted>
  __device__ Tally tally(Wanted wanted) const {
    Tally result;
    window.each([&](Computed<T> value, int count) {
      if (!wanted(Number(value))) return;
      result.count += count;
      result.sum += Number(value) * count;
    });
    return result;
  }

  __device__ Number nth(double rank) const {
    return Computed<T>(window.nth(int(clamp(rank, 0.0, population - 1.0))));
  }

  // The first value up to which more than, or at least, `share` of the population lies.
  __device__ Number beyond(double share) const { return nth(floor(share * population)); }
  __device__ Number reaching(double share) const {
    return kBinned && share <= 0 ? 0 : nth(ceil(share * population) - 1);
  }
};

// Which part of the window a statistic looks at.
struct Whole {
  template <class S>
  __device__ static auto tally(const S& sample) {
    return sample.tally([](auto) { return true; });
  }

  template <class S>
  __device__ static auto range(const S& sample) {
    using Number = typename S::Number;
    typename S::Range range = {highest<Number>(), lowest<Number>()};
    sample.window.each(
        [&](Number value, int) { range = {min(range.low, value), max(range.high, value)}; });
    return range;
  }
};

struct Percentiles {
  template <class S>
  __device__ static auto tally(const S& sample) {
    const auto low = sample.reaching(sample.settings.low),
               end = sample.beyond(sample.settings.high);
    const bool to_the_top = sample.settings.high >= 1;
    return sample.tally([&](auto value) { return value >= low && (to_the_top || value < end); });
  }

  template <class S>
  __device__ static typename S::Range range(const S& sample) {
    const double dropped = floor((1 - sample.settings.high) * sample.population);
    return {sample.beyond(sample.settings.low), sample.nth(sample.population - 1 - dropped)};
  }
};

struct Similar {
  template <class S>
  __device__ static auto tally(const S& sample) {
    using Number = typename S::Number;
    using Exact = Choose<kIsFloat<Number>, double, i64>;
    const auto bounded = [](Exact x) {
      return Number(clamp<Exact>(x, lowest<Number>(), highest<Number>()));
    };
    const Number low = bounded(sample.centre - convert<Exact>(sample.settings.high));
    const Number high = bounded(sample.centre + convert<Exact>(sample.settings.low));
    return sample.tally([&](auto value) { return value > low && value < high; });
  }
};

#define STATISTIC(name)          \
  template <class Part, class S> \
  __device__ auto statistic(name, Part, const S& sample)

// clang-format off
struct Autolevel {}; struct EnhanceContrast {}; struct Entropy {}; struct Equalize {};
struct GeometricMean {}; struct Gradient {}; struct Maximum {}; struct Mean {}; struct Median {};
struct Minimum {}; struct Modal {}; struct Noise {}; struct Percentile {}; struct Population {};
struct Otsu {}; struct SubtractMean {}; struct Threshold {}; struct Total {};
// clang-format on

STATISTIC(Minimum) { return Part::range(sample).low; }
STATISTIC(Maximum) { return Part::range(sample).high; }
STATISTIC(Median) { return sample.nth(sample.population / 2); }
STATISTIC(Percentile) { return sample.beyond(sample.settings.low); }
STATISTIC(Population) { return Part::tally(sample).count; }
STATISTIC(Total) { return Part::tally(sample).sum; }

STATISTIC(Mean) {
  const auto tally = Part::tally(sample);
  if constexpr (kSame<Part, Whole>) {
    return tally.mean();
  } else {
    return tally.count ? tally.sum / tally.count : 0;
  }
}

STATISTIC(SubtractMean) {
  const auto tally = Part::tally(sample);
  if constexpr (kSame<Part, Whole>) {
    return (sample.centre - tally.mean()) / 2 + sample.middle() - !kIsFloat<typename S::Number>;
  } else {
    return tally.count ? (sample.centre - tally.sum / tally.count) * 0.5 + sample.middle() : 0.0;
  }
}

STATISTIC(Threshold) {
  if constexpr (kSame<Part, Whole>) {
    return sample.centre > Part::tally(sample).mean();
  } else {
    return sample.centre >= sample.reaching(sample.settings.low) ? sample.top() : 0;
  }
}

STATISTIC(Gradient) {
  if constexpr (kSame<Part, Whole>) {
    const auto range = Part::range(sample);
    return range.high - range.low;
  } else {
    const double dropped = (1 - sample.settings.high) * sample.population;
    const auto high =
        S::kBinned && dropped <= 0 ? sample.top() : sample.nth(sample.population - ceil(dropped));
    return high - sample.reaching(sample.settings.low);
  }
}

STATISTIC(Autolevel) {
  const auto range = Part::range(sample);
  const double span = range.high - range.low;
  if (span <= 0) return span;
  const auto value =
      kSame<Part, Whole> ? sample.centre : clamp(sample.centre, range.low, range.high);
  const double level = sample.settings.top * (value - range.low) / span;
  return kIsFloat<typename S::Number> ? level : trunc(level);
}

STATISTIC(EnhanceContrast) {
  const auto range = Part::range(sample);
  return range.high - sample.centre < sample.centre - range.low ? range.high : range.low;
}

STATISTIC(Equalize) {
  const auto darker = sample.tally([&](auto value) { return value <= sample.centre; });
  return sample.settings.top * darker.count / sample.population;
}

STATISTIC(GeometricMean) {
  double logs = 0;
  sample.window.each([&](auto value, int count) {
    if constexpr (kSame<decltype(value), u8>) {
      logs += count * sample.settings.log2_of[value + 1];
    } else {
      logs += count * log2(double(value) + 1);
    }
  });
  const double mean = exp2(logs / sample.population) - 1;
  return kIsFloat<typename S::Number> ? mean : round(mean);
}

STATISTIC(Noise) {
  using Number = typename S::Number;
  Number nearest =
      S::kBinned ? min(sample.centre, sample.top() - sample.centre) : highest<Number>();
  sample.window.each(
      [&](Number value, int) { nearest = min(nearest, abs(value - sample.centre)); });
  return nearest == highest<Number>() ? 0 : nearest;
}

STATISTIC(Modal) {
  typename S::Number mode = 0;
  int most = 0;
  sample.window.ascending([&](typename S::Number value, int count) {
    if (count > most) mode = value, most = count;
  });
  return mode;
}

STATISTIC(Entropy) {
  const double* log2_of = sample.settings.log2_of;
  const double whole = log2_of[sample.population];
  double bits = 0;
  sample.window.ascending([&](auto, int count) { bits += count * (whole - log2_of[count]); });
  return bits / sample.population;
}

// As in scikit-image, a threshold of 0 is never tried, and is the result if no other splits.
STATISTIC(Otsu) {
  const double all = sample.population, total = Part::tally(sample).sum;
  typename S::Number threshold = 0;
  double darker = 0, dark_sum = 0, widest = 0;
  sample.window.ascending([&](typename S::Number value, int count) {
    dark_sum += double(value) * count;
    darker += count;
    if (darker == all || (S::kBinned && value == 0)) return;
    const double gap = dark_sum * all - total * darker;
    const double variance = gap * gap / (darker * (all - darker));
    if (variance > widest) widest = variance, threshold = value;
  });
  return threshold;
}

// Integer results wrap round, as in scikit-image.
template <class Out, class Statistic, class Part, class T, class Window>
__device__ __forceinline__ Out evaluate(const Window& window, T centre, int population,
                                        Settings settings) {
  if (population == 0 && !kSame<Statistic, Noise>) return Out(0);
  using Taken = Sample<T, Window>;
  const Taken sample = {window, typename Taken::Number(Computed<T>(centre)), population, settings};
  const auto result = statistic(Statistic{}, Part{}, sample);
  return Out(convert<Choose<kIsFloat<Out>, Computed<Out>, i64>>(result));
}
