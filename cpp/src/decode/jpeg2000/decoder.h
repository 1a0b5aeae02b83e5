#pragma once

#include "decode/batch_decoder.h"

namespace cucim {

extern const BatchDecoder kJpeg2000Kernels;

}  // namespace cucim
