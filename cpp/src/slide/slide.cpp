#include <algorithm>

#include "slide/formats.h"
#include "support/text.h"

namespace cucim {
namespace {

// Further directories of the same size are other focal planes or channels.
void group_by_size(SlideLayout& layout) {
  const auto size = [](const tiff::Directory& directory) {
    return std::pair(directory.integer(tiff::Tag::width), directory.integer(tiff::Tag::height));
  };
  std::vector<tiff::Directory> all = std::exchange(layout.levels, {});
  std::ranges::stable_sort(all, std::greater(), size);
  for (const tiff::Directory& directory : all) {
    if (layout.levels.empty() || size(directory) != size(layout.levels.back())) {
      layout.levels.push_back(directory);
      layout.planes.emplace_back();
    }
    layout.planes.back().push_back(directory);
  }
}

}  // namespace

std::vector<SlideLayout> find_layouts(const tiff::File& file) {
  const std::optional<SlideLayout> aperio = find_aperio_layout(file);
  std::vector<SlideLayout> layouts = aperio ? std::vector{*aperio} : find_generic_layouts(file);
  for (SlideLayout& layout : layouts) group_by_size(layout);
  return layouts;
}

SlideLayout find_layout(const tiff::File& file) { return find_layouts(file).front(); }

std::vector<Level> open_levels(const std::string& path) {
  const SlideLayout layout = find_layout(tiff::File(open_file(path)));
  std::vector<Level> levels;
  for (const tiff::Directory& directory : layout.levels) {
    levels.push_back(describe(directory, concat("level ", levels.size()), layout.fill));
  }
  return levels;
}

}  // namespace cucim
