#include "gpu/rocjpeg_library.h"

#include <algorithm>
#include <cstdio>

#include "cucim/error.h"
#include "gpu/rocm.h"
#include "support/text.h"

namespace cucim::gpu {
namespace {

constexpr int kHardwareBackend = 0;
constexpr int kNoRenderNode = -1, kVaApiFailed = -6, kNoHardwareDecoder = -10;

// rocJPEG reads a list of devices by cutting it up where it lies, which would leave later handles
// and child processes with the first device alone. This puts the commas back.
class KeptVariable {
 public:
  explicit KeptVariable(const char* name) : place_(std::getenv(name)), value_(environment(name)) {}
  KeptVariable(const KeptVariable&) = delete;
  ~KeptVariable() { std::ranges::copy(value_, place_); }

 private:
  char* place_;
  std::string value_;
};

}  // namespace

const RocJpegLibrary* RocJpegLibrary::get() {
  static const RocJpegLibrary* const loaded = [] {
    const auto library = find_rocm_library("rocjpeg", 0, &Runtime::get().library());
    return library ? new RocJpegLibrary(*library) : nullptr;
  }();
  return loaded;
}

RocJpegLibrary::RocJpegLibrary(Library library)
    : library_(std::move(library)),
      va_driver_(find_rocm_va_driver(
          {library_.path().parent_path(), Runtime::get().library().path().parent_path()})) {
  library_.bind(create_, "rocJpegCreate");
  library_.bind(destroy_, "rocJpegDestroy");
  library_.bind(create_stream, "rocJpegStreamCreate");
  library_.bind(destroy_stream, "rocJpegStreamDestroy");
  library_.bind(parse, "rocJpegStreamParse");
  library_.bind(decode_batch, "rocJpegDecodeBatched");
}

bool RocJpegLibrary::is_safe_with_batches() const {
  int major = 0, minor = 0;
  if (std::sscanf(file_name().c_str(), "librocjpeg.so.%d.%d", &major, &minor) == 2) {
    return std::pair(major, minor) >= std::pair(1, 3);
  }
  // Wheels leave the minor version out of the name. Version 1.3 came with ROCm 7.2.
  std::sscanf(Runtime::get().version().c_str(), "%d.%d", &major, &minor);
  return std::pair(major, minor) >= std::pair(7, 2);
}

RocJpegLibrary::Handle RocJpegLibrary::create(const Context& context) const {
  static auto& environment_mutex = *new std::mutex;
  const std::lock_guard lock(environment_mutex);
  if (va_driver_) prefer(*va_driver_);
  const KeptVariable kept[] = {KeptVariable("HIP_VISIBLE_DEVICES"),
                               KeptVariable("ROCR_VISIBLE_DEVICES")};
  const DeviceScope scope = context.enter();  // rocJpegCreate changes the thread's device
  OpaqueHandle* handle = nullptr;
  const int status = create_(kHardwareBackend, context.ordinal(), &handle);
  if (status == 0) return {handle, destroy_};
  context.runtime().forget_failure();
  throw GpuError(explain(status));
}

std::string RocJpegLibrary::explain(int status) const {
  switch (status) {
    case kNoRenderNode:
      return "it could not open the GPU's render node; pass /dev/dri in, and join the render group";
    case kVaApiFailed:
      return "VA-API did not start; " + va_api_cure(va_driver_);
    case kNoHardwareDecoder:
      return "this GPU, or this virtual machine's share of it, has no JPEG engine; set "
             "CUCIM_JPEG_DECODER=kernels";
    default:
      return concat("rocJpegCreate gave error ", status,
                    "; reinstall ROCm, or set CUCIM_JPEG_DECODER=kernels");
  }
}

}  // namespace cucim::gpu
