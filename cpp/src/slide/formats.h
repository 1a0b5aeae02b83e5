#pragma once

#include "cucim/slide/slide.h"

namespace cucim {

// Each gives nothing for a file that is not its own.
std::optional<SlideLayout> find_aperio_layout(const tiff::File& file);
std::optional<SlideLayout> find_generic_layout(const tiff::File& file);

}  // namespace cucim
