#pragma once

#include "cucim/slide/slide.h"

namespace cucim {

// A directory's grid, encoding and channels, not yet checked.
Level describe_without_tiles(const tiff::Directory& directory, const std::string& label,
                             std::uint8_t fill, const Interpretation& interpretation = {});

// "label", "macro", "thumbnail", or nothing.
std::string side_image_name(const tiff::Directory& directory, bool is_second);

// These list every plane of every level among the levels.
std::optional<SlideLayout> find_aperio_layout(const tiff::File& file);
std::vector<SlideLayout> find_generic_layouts(const tiff::File& file);

}  // namespace cucim
