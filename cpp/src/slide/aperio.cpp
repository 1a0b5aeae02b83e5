// Aperio SVS: the tiled directories are the pyramid, and the others are side images.

#include "slide/formats.h"

namespace cucim {
namespace {

using tiff::Tag;

// Older scanners name the image in its description; the GT450 gives only a subfile type.
std::string side_image_name(const tiff::Directory& directory, std::size_t position) {
  const std::string description = directory.text(Tag::description);
  for (const std::string name : {"label", "macro"}) {
    if (description.find('\n' + name) != description.npos) return name;
  }
  const std::uint64_t subfile_type = directory.integer(Tag::subfile_type).value_or(0);
  if (subfile_type == 9) return "macro";
  if (position == 1) return "thumbnail";
  return subfile_type == 1 ? "label" : "";
}

}  // namespace

std::optional<SlideLayout> find_aperio_layout(const tiff::File& file) {
  const auto& directories = file.directories();
  if (!directories.front().text(Tag::description).starts_with("Aperio")) return std::nullopt;
  SlideLayout layout{"aperio", 255, {directories.front()}, {}};
  for (std::size_t position = 1; position < directories.size(); ++position) {
    const tiff::Directory& directory = directories[position];
    if (directory.has(Tag::tile_width)) {
      layout.levels.push_back(directory);
    } else if (const std::string name = side_image_name(directory, position); !name.empty()) {
      layout.associated_images.emplace(name, directory);
    }
  }
  return layout;
}

}  // namespace cucim
