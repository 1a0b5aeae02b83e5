#pragma once

#include <map>
#include <string>
#include <vector>

#include "cucim/slide/level.h"
#include "cucim/tiff/tiff_file.h"

namespace cucim {

// The directories of one image in a TIFF file.
struct SlideLayout {
  std::string format;
  std::uint8_t fill = 0;
  std::vector<tiff::Directory> levels;  // largest first
  std::map<std::string, tiff::Directory> associated_images;
  // For each level, every directory of its size: the focal planes or channels, in the file's order.
  std::vector<std::vector<tiff::Directory>> planes = {};
};

// Recognises Aperio's layout by its content, and takes any other TIFF file as generic pyramids.
// There is at least one.
std::vector<SlideLayout> find_layouts(const tiff::File& file);

// The first of them.
SlideLayout find_layout(const tiff::File& file);

// What a format knows better than a directory's tags.
struct Interpretation {
  // Which of the planes that ImageDepth counts. With no such tag, planes of uncompressed pixels
  // follow the one that is listed, as ImageJ writes large stacks.
  std::int64_t slice = 0;
  bool ignores_palette = false;      // it is only the colour in which a channel is displayed
  bool has_rgb_under_33003 = false;  // to Aperio, that compression means YCbCr
};

// The image in one directory. `label` names it in errors, after the file.
Level describe(const tiff::Directory& directory, const std::string& label, std::uint8_t fill,
               const Interpretation& interpretation = {});

// The same for an image that is one huge JPEG, as in NDPI: its restart intervals are the tiles.
Level describe_by_restart_intervals(const tiff::Directory& directory, const std::string& label,
                                    std::uint8_t fill);

// The pyramid of a slide, largest level first.
std::vector<Level> open_levels(const std::string& path);

}  // namespace cucim
