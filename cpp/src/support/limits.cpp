#include "cucim/limits.h"

#include <charconv>
#include <stdexcept>

#include "support/text.h"

namespace cucim::limits {
namespace {

std::uint64_t configured(const char* variable, std::uint64_t unless_set) {
  const std::string text = environment(variable);
  if (text.empty()) return unless_set;
  std::uint64_t bytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bytes);
  if (error != std::errc{} || *end != '\0') {
    throw std::invalid_argument(concat(variable, " must be a number of bytes, not '", text, "'"));
  }
  return bytes;
}

}  // namespace

std::uint64_t tile_bytes() { return configured("CUCIM_MAX_TILE_BYTES", 2ull << 30); }

std::uint64_t raster_bytes() { return configured("CUCIM_MAX_RASTER_BYTES", 16ull << 30); }

}  // namespace cucim::limits
