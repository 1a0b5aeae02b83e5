// AMD's rocJPEG, loaded at run time. Its ABI is declared here, because its header is not packaged.
#pragma once

#include <cstdint>
#include <memory>

#include "gpu/context.h"
#include "gpu/va_driver.h"

namespace cucim::gpu {

class RocJpegLibrary {
 public:
  struct OpaqueHandle;
  struct OpaqueStream;
  using Handle = std::unique_ptr<OpaqueHandle, int (*)(OpaqueHandle*)>;
  using Stream = OpaqueStream*;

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

  // Null if it is not installed. Throws GpuError if it is and will not load.
  static const RocJpegLibrary* get();

  // It has no call that gives its version, but the name of its file does.
  std::string file_name() const { return library_.path().filename(); }

  // Versions 0.6 to 0.8 let a batch's later pictures overwrite earlier ones that are still being
  // copied out. Version 1.3 is the first that is known to wait.
  bool is_safe_with_batches() const;

  // Throws GpuError with the cause and, after a semicolon, the cure.
  Handle create(const Context& context) const;

  int (*create_stream)(Stream*);
  int (*destroy_stream)(Stream);
  int (*parse)(const std::uint8_t*, std::size_t, Stream);
  int (*decode_batch)(OpaqueHandle*, Stream*, int count, const Parameters*, Image*);

 private:
  explicit RocJpegLibrary(Library library);
  std::string explain(int status) const;

  Library library_;
  std::optional<VaDriver> va_driver_;
  int (*create_)(int backend, int device, OpaqueHandle**);
  int (*destroy_)(OpaqueHandle*);
};

}  // namespace cucim::gpu
