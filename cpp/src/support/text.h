#pragma once

#include <cctype>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>

#include "cucim/geometry.h"

namespace cucim {

inline std::ostream& operator<<(std::ostream& out, Size size) {
  return out << size.width << " x " << size.height;
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

// Empty when the variable is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// The variable's value in lower case, which must be one of `choices`. The first if it is not set.
inline std::string setting(const char* name, std::initializer_list<const char*> choices) {
  std::string value = environment(name), allowed;
  if (value.empty()) return *choices.begin();
  for (char& letter : value) letter = char(std::tolower(static_cast<unsigned char>(letter)));
  for (const char* choice : choices) {
    if (value == choice) return value;
    allowed += concat(allowed.empty() ? "" : ", ", choice);
  }
  throw std::invalid_argument(concat(name, " is '", value, "'; it must be one of ", allowed));
}

}  // namespace cucim
