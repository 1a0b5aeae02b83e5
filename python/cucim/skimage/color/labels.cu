// Label images as colour images.

#include "pointwise.cuh"

// Whether a label is below the background's, and whether it is the background's.
struct BesideBackground {
  double background;
  __device__ Pixel<int, 2> operator()(double label) const {
    return {{label < background, label == background}};
  }
};

// Takes a label's rank. Colours go round the other labels, and the background has the last.
struct PaletteRow {
  const i64* beside_background;
  i64 colors;

  __device__ i64 operator()(i64 rank) const {
    const i64 below = beside_background[0], is_present = beside_background[1];
    return is_present && rank == below ? colors : (rank - (rank > below && is_present)) % colors;
  }
};

// Takes a label's colour, the label, and the image.
template <class F>
struct Overlay {
  F alpha, saturation, opacity;
  double clear_label;  // NaN if there is none

  template <class T>
  __device__ Pixel<F, 3> operator()(Pixel<F, 3> color, double label, T sample) const {
    Pixel<F, 3> backdrop;
    for (int c = 0; c < 3; ++c) backdrop[c] = as_unit<F>(channel_of(sample, c));
    // Scaling HSV's saturation moves each channel towards the brightest.
    const F value = greatest(greatest(backdrop[0], backdrop[1]), backdrop[2]);
    for (int c = 0; c < 3; ++c) {
      const F pale = (value + (backdrop[c] - value) * saturation) * opacity + (1 - opacity);
      color[c] = label == clear_label ? pale : color[c] * alpha + pale * (1 - alpha);
    }
    return color;
  }
};

struct FiniteMagnitude {
  template <class T>
  __device__ double operator()(T sample) const {
    return isfinite(double(sample)) ? fabs(double(sample)) : 0;
  }
};

// Sums of colours that do not depend on the order of their terms. A value is cut into `Limbs`, each
// a multiple of so coarse a step that no sum of them is rounded. There are `copies` of each label's
// sums, so that fewer threads wait for each other.
template <int Limbs>
struct ColorSums {
  static constexpr int kTerms = 1 + 3 * Limbs;
  Pixel<double, kTerms>* sums;
  const double* greatest_magnitude;  // null for integers that need no rounding
  Offset slot;
  i64 copies, pixel_bits;
  double background;

  struct Entry {
    i64 slot;
    Pixel<double, kTerms> terms;
  };

  template <class Label, class T>
  __device__ Entry operator()(Label label, T sample) const {
    Entry entry = {double(label) == background ? -1 : slot(label), {{1}}};
    for (int c = 0; c < 3; ++c) {
      double rest = channel_of(sample, c), bound = greatest_magnitude ? *greatest_magnitude : 0;
      for (int limb = 0; limb < Limbs; ++limb) {
        const i64 exponent = min((__double_as_longlong(bound) >> 52) + pixel_bits + 1, 2045ll);
        const double shift = __longlong_as_double(exponent << 52 | 1ll << 51);
        const double part = entry.terms[1 + 3 * limb + c] = rest + shift - shift;
        rest = isfinite(part) ? rest - part : 0, bound = shift * 0x1p-53;
      }
    }
    return entry;
  }

  __device__ void add(const Entry& entry) const {
    if (entry.slot < 0) return;
    auto& own = sums[entry.slot * copies + (block_index() + threadIdx.x) % u32(copies)];
    for (int i = 0; i < kTerms; ++i) atomicAdd(&own[i], entry.terms[i]);
  }
};

template <class Sums, class Arrays>
__global__ void __launch_bounds__(kPointwiseThreads)
    sum_colors(const Sums sums, const Arrays arrays) {
  typename Sums::Entry saved = {-1};
  arrays.sweep(sums, [&](auto entry) {
    if (entry.slot != saved.slot) {
      sums.add(saved);
      saved = entry;
      return;
    }
    for (int i = 0; i < Sums::kTerms; ++i) saved.terms[i] += entry.terms[i];
  });
  sums.add(saved);
}

// Takes a label's slot. The background has no sums.
template <int Limbs>
struct MeanColor {
  ColorSums<Limbs> of;
  Pixel<double, 3> background;

  __device__ Pixel<double, 3> operator()(i64 slot) const {
    Accumulator<Sum, double, ColorSums<Limbs>::kTerms> all;
#pragma unroll 8
    for (i64 copy = 0; copy < of.copies; ++copy) all.add(of.sums[slot * of.copies + copy]);
    Pixel<double, 3> mean = {};
    for (int i = 0; i < 3 * Limbs; ++i) mean[i % 3] += all.values[1 + i];
    return all.values[0] ? Divide{all.values[0]}(mean) : background;
  }
};
