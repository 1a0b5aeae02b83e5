#pragma once

#include <map>
#include <string>
#include <vector>

#include "cucim/slide/level.h"
#include "cucim/tiff/tiff_file.h"

namespace cucim {

// What each directory of a TIFF file is for.
struct SlideLayout {
  std::string format;
  std::uint8_t fill = 0;
  std::vector<tiff::Directory> levels;  // largest first
  std::map<std::string, tiff::Directory> associated_images;
};

// Recognises Aperio SVS by its content, and takes any other TIFF file as a generic pyramid.
SlideLayout find_layout(const tiff::File& file);

// The image in one directory. `label` names it in errors, after the file.
Level describe(const tiff::Directory& directory, const std::string& label, std::uint8_t fill);

// The same for an image that is one huge JPEG, as in NDPI: its restart intervals are the tiles.
Level describe_by_restart_intervals(const tiff::Directory& directory, const std::string& label,
                                    std::uint8_t fill);

// The pyramid of a slide, largest level first.
std::vector<Level> open_levels(const std::string& path);

}  // namespace cucim
