// From a JPEG header to the tables that the kernels look codes up in.
#pragma once

#include "codec/jpeg_header.h"
#include "gpu/kernel_abi.h"
#include "gpu/workspace.h"

namespace cucim {

struct StagedFormat {
  jpeg::Header header;
  abi::JpegPicture picture;  // with no planes yet
  const abi::JpegFormat *host, *device;
};

// Nothing for what the kernels do not do. They do baseline JPEG in one scan: grey, or three
// components with the chroma at full or half resolution along each axis.
std::optional<StagedFormat> stage_format(jpeg::Header header, gpu::Workspace& workspace);

}  // namespace cucim
