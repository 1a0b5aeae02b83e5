#include <algorithm>

#include "slide/formats.h"
#include "support/text.h"

namespace cucim {
namespace {

// In order. The last takes any file.
constexpr decltype(&find_generic_layout) kFormats[] = {find_aperio_layout, find_generic_layout};

// Further directories of the same size are other focal planes or channels.
void keep_one_of_each_size(std::vector<tiff::Directory>& levels) {
  const auto size = [](const tiff::Directory& directory) {
    return std::pair(directory.integer(tiff::Tag::width), directory.integer(tiff::Tag::height));
  };
  std::ranges::stable_sort(levels, std::greater(), size);
  levels.erase(std::ranges::unique(levels, {}, size).begin(), levels.end());
}

}  // namespace

SlideLayout find_layout(const tiff::File& file) {
  std::optional<SlideLayout> layout;
  for (const auto find : kFormats) {
    if ((layout = find(file))) break;
  }
  keep_one_of_each_size(layout->levels);
  return *layout;
}

std::vector<Level> open_levels(const std::string& path) {
  const SlideLayout layout = find_layout(tiff::File(open_file(path)));
  std::vector<Level> levels;
  for (const tiff::Directory& directory : layout.levels) {
    levels.push_back(describe(directory, concat("level ", levels.size()), layout.fill));
  }
  return levels;
}

}  // namespace cucim
