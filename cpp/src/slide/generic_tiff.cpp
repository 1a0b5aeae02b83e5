// Any TIFF file: each full image, with the directories after it or under it that are its
// reductions.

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

// Directories of one kind are planes of one image.
using Kind = std::array<std::uint64_t, 5>;

Kind kind_of(const Directory& directory) {
  const auto number = [&](Tag tag) { return directory.integer(tag).value_or(1); };
  return {number(Tag::width), number(Tag::height), number(Tag::samples_per_pixel),
          number(Tag::bits_per_sample), number(Tag::sample_format)};
}

// Programs that know no pixel size write a printer's resolution on every level.
bool states_the_same_pixel_size(const Directory& one, const Directory& other) {
  constexpr double kLeastPixelsInCentimetre = 200;
  const std::uint64_t unit = one.integer(Tag::resolution_unit).value_or(1);
  const double pixels = one.real(Tag::x_resolution).value_or(0);
  return unit > 1 && pixels / (unit == 2 ? 2.54 : 1) > kLeastPixelsInCentimetre &&
         other.integer(Tag::resolution_unit) == unit && other.real(Tag::x_resolution) == pixels;
}

bool is_reduction(const Directory& candidate, const Directory& base) {
  const Kind own = kind_of(candidate), full = kind_of(base);
  if (own[0] > full[0] || !std::equal(own.begin() + 2, own.end(), full.begin() + 2)) return false;
  if (is_flagged(candidate, kMask)) return false;
  const bool says_so = is_flagged(candidate, kReduced);
  if (!candidate.has(Tag::tile_width))
    return says_so && !base.has(Tag::tile_width) && has_shape_of(candidate, base);
  if (says_so) return side_image_name(candidate, false) != "macro";
  return has_shape_of(candidate, base) && !states_the_same_pixel_size(candidate, base);
}

class Sorter {
 public:
  explicit Sorter(const tiff::File& file) : file_(file) {}

  void add(const Directory& directory) {
    const bool is_reduced = is_flagged(directory, kReduced);
    if (images_.empty()) return begin_image(directory);
    if (is_flagged(directory, kMask)) return;
    const auto same_kind = by_kind_.find(kind_of(directory));
    if (same_kind != by_kind_.end() && !is_reduced) {
      current_ = same_kind->second;
      return images_[current_].levels.push_back(directory);
    }
    SlideLayout& image = images_[current_];
    const Directory& base = image.levels.front();
    // A writer that flags one level flags them all.
    const bool may_be_level = same_kind == by_kind_.end() && (is_reduced || !has_flagged_levels_);
    if (may_be_level && !base.has(Tag::sub_directories) && is_reduction(directory, base)) {
      has_flagged_levels_ |= is_reduced;
      return image.levels.push_back(directory);
    }
    const bool is_preview = base.has(Tag::tile_width) && !directory.has(Tag::tile_width) &&
                            has_shape_of(directory, base) && kind_of(directory) < kind_of(base);
    if (is_reduced || is_preview) {
      const std::string name = side_image_name(directory, has_shape_of(directory, base));
      if (!name.empty()) image.associated_images.emplace(name, directory);
    } else {
      begin_image(directory);
    }
  }

  std::vector<SlideLayout> take_images() { return std::move(images_); }

 private:
  void begin_image(const Directory& base) {
    current_ = by_kind_[kind_of(base)] = images_.size();
    SlideLayout& image = images_.emplace_back(SlideLayout{"generic-tiff", 0, {base}, {}});
    for (const Directory& candidate : file_.sub_directories(base)) {
      if (kind_of(candidate) != kind_of(base) && is_reduction(candidate, base))
        image.levels.push_back(candidate);
    }
  }

  const tiff::File& file_;
  std::vector<SlideLayout> images_;
  std::map<Kind, std::size_t> by_kind_;
  std::size_t current_ = 0;
  bool has_flagged_levels_ = false;
};

}  // namespace

std::vector<SlideLayout> find_generic_layouts(const tiff::File& file) {
  const auto& directories = file.directories();
  auto base = std::ranges::find_if(directories, [](auto& it) { return !is_flagged(it, kReduced); });
  if (base == directories.end()) base = directories.begin();
  Sorter sorter(file);
  for (; base != directories.end(); ++base) sorter.add(*base);
  return sorter.take_images();
}

}  // namespace cucim
