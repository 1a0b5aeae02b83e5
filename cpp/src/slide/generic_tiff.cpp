// Any TIFF file: the first full image, and those after it or under it that are its reductions.

#include <algorithm>
#include <cmath>

#include "slide/formats.h"

namespace cucim {
namespace {

using tiff::Directory;
using tiff::Tag;

constexpr std::uint64_t kReduced = 1, kMask = 4;

bool is_flagged(const Directory& directory, std::uint64_t flag) {
  return directory.integer(Tag::subfile_type).value_or(0) & flag;
}

// Each side may have been rounded, once for every halving.
bool has_shape_of(const Directory& small, const Directory& large) {
  const auto side = [](const Directory& directory, Tag tag) {
    return double(directory.integer(tag).value_or(0));
  };
  const double width = side(large, Tag::width), height = side(large, Tag::height);
  return std::abs(side(small, Tag::width) * height - side(small, Tag::height) * width) <=
         width + height;
}

bool is_reduction(const Directory& candidate, const Directory& base) {
  for (const Tag tag : {Tag::samples_per_pixel, Tag::bits_per_sample, Tag::sample_format}) {
    if (candidate.integer(tag).value_or(1) != base.integer(tag).value_or(1)) return false;
  }
  if (is_flagged(candidate, kMask)) return false;
  const bool is_tiled = candidate.has(Tag::tile_width), says_so = is_flagged(candidate, kReduced);
  if (is_tiled) return says_so || has_shape_of(candidate, base);
  return says_so && !base.has(Tag::tile_width) && has_shape_of(candidate, base);
}

}  // namespace

std::optional<SlideLayout> find_generic_layout(const tiff::File& file) {
  const auto& directories = file.directories();
  auto base = std::ranges::find_if(directories, [](auto& it) { return !is_flagged(it, kReduced); });
  if (base == directories.end()) base = directories.begin();

  SlideLayout layout{"generic-tiff", 0, {*base}, {}};
  std::vector<Directory> candidates = file.sub_directories(*base);
  if (candidates.empty()) candidates.assign(base + 1, directories.end());
  for (const Directory& candidate : candidates) {
    if (candidate.integer(Tag::width) > base->integer(Tag::width)) continue;
    if (is_reduction(candidate, *base)) layout.levels.push_back(candidate);
  }
  return layout;
}

}  // namespace cucim
