// Thumbnails and Deep Zoom tiles of OpenSlide's interface must have the pixels that Pillow's
// Lanczos filter gives, and most of their time went there. This gives the same, with vector
// instructions.
#pragma once

#include "cucim/geometry.h"
#include "cucim/io/source.h"

namespace cucim {

// Pixels have four bytes, which are filtered alike.
void shrink_as_pillow(Bytes picture, Size size, MutableBytes out, Size out_size);

}  // namespace cucim
