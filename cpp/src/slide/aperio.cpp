// Aperio's layout, which other makers use too. The tiled directories are the pyramid, and the
// others are side images.

#include "slide/formats.h"

namespace cucim {
namespace {

using tiff::Tag;

// Others put their own name in front of Aperio's fields, or have only a Make.
std::string maker_of(const tiff::Directory& first) {
  const std::string description = first.text(Tag::description);
  if (description.starts_with("Aperio")) return "aperio";
  if (!first.has(Tag::tile_width)) return "";
  if (first.text(Tag::make).starts_with("Huron") || description.starts_with("Huron"))
    return "huron";
  const auto has_field = [&](const std::string& key) {
    return description.find('|' + key + " =") != description.npos ||
           description.find('|' + key + '=') != description.npos;
  };
  return has_field("MPP") || has_field("AppMag") ? "aperio" : "";
}

}  // namespace

// Older scanners name the image in its description; the GT450 gives only a subfile type.
std::string side_image_name(const tiff::Directory& directory, bool is_second) {
  const std::string description = directory.text(Tag::description);
  for (const std::string name : {"label", "macro"}) {
    if (description.find('\n' + name) != description.npos || description.starts_with(name))
      return name;
  }
  const std::uint64_t subfile_type = directory.integer(Tag::subfile_type).value_or(0);
  if (subfile_type == 9) return "macro";
  if (is_second) return "thumbnail";
  return subfile_type == 1 ? "label" : "";
}

std::optional<SlideLayout> find_aperio_layout(const tiff::File& file) {
  const auto& directories = file.directories();
  SlideLayout layout{maker_of(directories.front()), 255, {directories.front()}, {}};
  if (layout.format.empty()) return std::nullopt;
  for (const tiff::Directory& directory : file.sub_directories(directories.front())) {
    if (directory.has(Tag::tile_width)) layout.levels.push_back(directory);
  }
  for (std::size_t position = 1; position < directories.size(); ++position) {
    const tiff::Directory& directory = directories[position];
    // A tiled directory may be flagged as reduced and be a level, so only its words count.
    const std::string description = directory.text(Tag::description);
    const bool is_named = description.find("\nlabel") != description.npos ||
                          description.find("\nmacro") != description.npos;
    if (directory.has(Tag::tile_width) && !is_named) {
      layout.levels.push_back(directory);
    } else if (const std::string name = side_image_name(directory, position == 1); !name.empty()) {
      layout.associated_images.emplace(name, directory);
    }
  }
  return layout;
}

}  // namespace cucim
