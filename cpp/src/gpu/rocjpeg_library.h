// AMD's rocJPEG, loaded at run time. Its ABI is declared here, because its header is not packaged.
#pragma once

#include <cstdint>
#include <optional>

#include "gpu/library.h"

namespace cucim::gpu {

struct RocJpegLibrary {
  using Handle = struct OpaqueRocJpegHandle*;
  using Stream = struct OpaqueRocJpegStream*;

  struct Image {
    std::uint8_t* planes[4];
    std::uint32_t pitches[4];
  };

  // ROCm 6 reads one of these and ROCm 7 one for each image; an array of equal ones suits both.
  struct Parameters {
    int output_format = 1;  // planar, with no colour conversion
    std::int16_t crop[4] = {};
    std::uint32_t unused[2] = {};
  };

  static constexpr int kHardwareBackend = 0;
  static constexpr int kNotInitialised = -1, kNoHardwareDecoder = -10;

  // Null if it is not installed. Throws GpuError if it is and will not load.
  static const RocJpegLibrary* get();

  int (*create)(int backend, int device, Handle*);
  int (*destroy)(Handle);
  int (*create_stream)(Stream*);
  int (*destroy_stream)(Stream);
  int (*parse)(const std::uint8_t*, std::size_t, Stream);
  int (*decode_batch)(Handle, Stream*, int count, const Parameters*, Image*);
};

}  // namespace cucim::gpu
