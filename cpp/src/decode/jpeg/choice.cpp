#include "decode/jpeg/choice.h"

#include "cucim/decode/decoders.h"
#include "cucim/error.h"
#include "decode/jpeg/decoders.h"
#include "decode/jpeg/self_test.h"
#include "decode/warnings.h"
#include "support/text.h"

namespace cucim {
namespace {

// Whether rocJPEG works on one device. It has been seen to decode on the first GPU whichever was
// asked for, so each is tested.
struct RocJpegVerdict {
  bool is_installed = true;
  std::string fault;
  std::once_flag warned;

  explicit RocJpegVerdict(gpu::Context& context) {
    const std::string name = concat("rocJPEG cannot be used on cuda:", context.ordinal(), ": ");
    bool has_started = false;
    try {
      has_started = is_installed = start_rocjpeg(context);
      if (is_installed) test_on_known_tiles({context.ordinal()}, &kRocJpeg);
      if (!is_installed)
        fault = name + "it needs an AMD GPU and librocjpeg.so, from ROCm's rocjpeg package";
    } catch (const GpuOutOfMemory&) {
      throw;  // says nothing of rocJPEG; the next read tests again
    } catch (const GpuError& error) {
      fault = concat(name, has_started ? "its self-test failed: " : "", error.what(),
                     has_started ? "; update ROCm, or set CUCIM_JPEG_DECODER=kernels" : "");
    }
  }
};

RocJpegVerdict& rocjpeg_on(gpu::Device device) {
  return gpu::per_device<RocJpegVerdict>(gpu::Context::of(device));
}

}  // namespace

std::vector<const BatchDecoder*> jpeg_decoders(gpu::Device device, const std::string& wanted,
                                               bool is_cached) {
  const std::string name =
      wanted.empty() ? setting("CUCIM_JPEG_DECODER", {"auto", "rocjpeg", "kernels", "cpu"})
                     : wanted;
  if (name == "cpu") return {};
  if (name == "kernels" || (name == "auto" && is_cached)) return {&kJpegKernels};
  RocJpegVerdict& rocjpeg = rocjpeg_on(device);
  if (rocjpeg.fault.empty()) return {&kRocJpeg, &kJpegKernels};
  if (name == "rocjpeg") throw GpuError(rocjpeg.fault);
  if (rocjpeg.is_installed) {
    std::call_once(rocjpeg.warned, [&] {
      warn(rocjpeg.fault + ". JPEG is decoded by anyCIM's own GPU kernels instead.");
    });
  }
  return {&kJpegKernels};
}

void test_jpeg_decoder(const std::string& name, gpu::Device device) {
  if (name == "rocjpeg") {
    jpeg_decoders(device, name, /*is_cached=*/false);
  } else {
    test_on_known_tiles(device, name == "kernels" ? &kJpegKernels : nullptr);
  }
}

}  // namespace cucim
