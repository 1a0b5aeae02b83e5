#pragma once

#include <algorithm>
#include <cstdint>

namespace cucim {

struct Point {
  std::int64_t x = 0, y = 0;
  bool operator==(const Point&) const = default;
};

struct Exact {
  double x, y;
};

struct Size {
  std::int64_t width = 0, height = 0;
  std::int64_t area() const { return width * height; }
  bool operator==(const Size&) const = default;
};

struct Rect {
  std::int64_t x = 0, y = 0, width = 0, height = 0;

  static Rect between(std::int64_t left, std::int64_t top, std::int64_t right,
                      std::int64_t bottom) {
    return {left, top, right - left, bottom - top};
  }
  static Rect of(Size size) { return {0, 0, size.width, size.height}; }

  std::int64_t right() const { return x + width; }
  std::int64_t bottom() const { return y + height; }
  Size size() const { return {width, height}; }
  bool empty() const { return width <= 0 || height <= 0; }
  bool operator==(const Rect&) const = default;

  Rect overlap(const Rect& other) const {
    return between(std::max(x, other.x), std::max(y, other.y), std::min(right(), other.right()),
                   std::min(bottom(), other.bottom()));
  }
  Rect joined(const Rect& other) const {
    return between(std::min(x, other.x), std::min(y, other.y), std::max(right(), other.right()),
                   std::max(bottom(), other.bottom()));
  }
  Rect grown(std::int64_t margin) const {
    return {x - margin, y - margin, width + 2 * margin, height + 2 * margin};
  }
};

template <class T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace cucim
