#pragma once

#include "cucim/slide/slide.h"

namespace cucim {

// A directory's grid, encoding and channels, not yet checked.
Level describe_without_tiles(const tiff::Directory& directory, const std::string& label,
                             std::uint8_t fill);

// Each gives nothing for a file that is not its own.
std::optional<SlideLayout> find_aperio_layout(const tiff::File& file);
std::optional<SlideLayout> find_generic_layout(const tiff::File& file);

}  // namespace cucim
