#include "decode/jpeg/choice.h"

#include "cucim/decode/decoders.h"
#include "cucim/error.h"
#include "decode/jpeg/decoders.h"
#include "decode/jpeg/rocjpeg_engines.h"
#include "decode/jpeg/self_test.h"
#include "decode/jpeg/speeds.h"
#include "decode/warnings.h"
#include "support/text.h"

namespace cucim {
namespace {

// The hardware leaves the GPU's cores to the caller, so it keeps its place unless it is far slower.
constexpr int kLeadThatKernelsNeed = 2;

bool are_kernels_better(const JpegSpeeds& speeds) {
  return speeds.kernels / kLeadThatKernelsNeed >= speeds.rocjpeg;
}

// Throws GpuError if it is installed and will not load.
bool has_rocjpeg(const gpu::Context& context) {
  return context.runtime().vendor() == gpu::Vendor::amd && gpu::RocJpegLibrary::get();
}

// The cause of the GpuError that `step` throws, or nothing. Running out of memory says nothing of
// rocJPEG, so that is passed on, and the next read tries again.
template <class Step>
std::string failure_of(Step step) {
  try {
    step();
    return "";
  } catch (const GpuOutOfMemory&) {
    throw;
  } catch (const GpuError& error) {
    return error.what();
  }
}

std::string rocjpeg_fault(const gpu::Context& context, const std::string& cause) {
  return concat("rocJPEG cannot be used on cuda:", context.ordinal(), ": ", cause);
}

// Runs a part of the self-test, and frees the surfaces that it made. Returns the fault, if any.
template <class Step>
std::string fault_in_self_test(gpu::Context& context, Step step) {
  const std::string cause = failure_of(step);
  gpu::per_device<RocJpegEngines>(context).release_idle();
  if (cause.empty()) return "";
  return rocjpeg_fault(context, concat("its self-test failed: ", cause,
                                       "; update ROCm, or set CUCIM_JPEG_DECODER=kernels"));
}

// Whether rocJPEG works on one device. It has been seen to decode on the first GPU whichever was
// asked for, so each is tested.
struct RocJpegTest {
  std::string fault;

  explicit RocJpegTest(gpu::Context& context) {
    const std::string cause = failure_of([&] {
      if (!has_rocjpeg(context)) {
        throw GpuError("it needs an AMD GPU and librocjpeg.so, from ROCm's rocjpeg package");
      }
      const RocJpegEngine started(context);
    });
    const auto test = [&] { test_on_known_tiles({context.ordinal()}, &kRocJpeg); };
    fault = cause.empty() ? fault_in_self_test(context, test) : rocjpeg_fault(context, cause);
  }
};

// What "auto" means on one device. rocJPEG is not even started where it has been found the slower.
struct AutomaticChoice : JpegChoice {
  explicit AutomaticChoice(gpu::Context& context) : JpegChoice{"kernels", {}} {
    bool is_absent = false;
    failure_of([&] {
      is_absent = !has_rocjpeg(context);
      if (!is_absent) speeds = stored_jpeg_speeds(context);
    });
    if (is_absent || (speeds && are_kernels_better(*speeds))) return;
    std::string fault = gpu::per_device<RocJpegTest>(context).fault;
    if (fault.empty() && !speeds) {
      fault = fault_in_self_test(context, [&] { speeds = measure_and_store_jpeg_speeds(context); });
    }
    if (!fault.empty()) {
      warn(fault + ". JPEG is decoded by anyCIM's own GPU kernels instead.");
    } else if (!are_kernels_better(*speeds)) {
      decoder = "rocjpeg";
    }
  }
};

void require_rocjpeg(gpu::Device device) {
  const std::string& fault = gpu::per_device<RocJpegTest>(gpu::Context::of(device)).fault;
  if (!fault.empty()) throw GpuError(fault);
}

}  // namespace

JpegChoice automatic_jpeg_choice(gpu::Device device) {
  return gpu::per_device<AutomaticChoice>(gpu::Context::of(device));
}

std::vector<const BatchDecoder*> jpeg_decoders(gpu::Device device, const std::string& wanted,
                                               bool is_cached) {
  std::string name = wanted.empty()
                         ? setting("CUCIM_JPEG_DECODER", {"auto", "rocjpeg", "kernels", "cpu"})
                         : wanted;
  if (name == "auto") name = is_cached ? "kernels" : automatic_jpeg_choice(device).decoder;
  if (name == "cpu") return {};
  if (name == "kernels") return {&kJpegKernels};
  require_rocjpeg(device);
  return {&kRocJpeg, &kJpegKernels};
}

void test_jpeg_decoder(const std::string& name, gpu::Device device) {
  if (name == "rocjpeg") {
    require_rocjpeg(device);
  } else {
    test_on_known_tiles(device, name == "kernels" ? &kJpegKernels : nullptr);
  }
}

}  // namespace cucim
