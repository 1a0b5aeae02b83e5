#pragma once

#include "decode/batch_decoder.h"

namespace cucim {

extern const BatchDecoder kJpegKernels;
extern const BatchDecoder kRocJpeg;

}  // namespace cucim
