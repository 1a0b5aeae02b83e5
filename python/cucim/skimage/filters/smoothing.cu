// What sharpening does after a separable pass.

#include "separable.cuh"

template <class Stored, class F, class Prepare>
struct Sharpen {
  F amount;
  const Stored* extremes;  // of the image; null for an unsigned one
  bool clips;
  Prepare prepare;

  template <class T>
  __device__ F operator()(F blurred, T sample) const {
    const F value = prepare(sample), sharp = value + (value - blurred) * amount;
    const bool is_signed = extremes && F(T(extremes[0])) < 0;
    return clips ? clamp(sharp, F(is_signed ? -1 : 0), F(1)) : sharp;
  }
};
