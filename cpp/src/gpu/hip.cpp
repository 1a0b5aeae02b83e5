// AMD: the HIP runtime of ROCm 6 and later.

#include "cucim/error.h"
#include "gpu/rocm.h"
#include "gpu/runtime.h"
#include "support/text.h"

namespace cucim::gpu {
namespace {

constexpr int kOldestRocm = 6;

Compiler find_hiprtc(const Library& hip) {
  if (auto library = find_rocm_library("hiprtc", kOldestRocm, &hip))
    return {*library, "hiprtc", "Code"};
  throw GpuError(
      "AMD: the run-time compiler libhiprtc.so is missing; install ROCm's hip-runtime-amd");
}

class HipRuntime final : public Runtime {
 public:
  explicit HipRuntime(const Library& hip) : Runtime(Vendor::amd, hip), compiler_(find_hiprtc(hip)) {
    hip.bind(runtime_version_, "hipRuntimeGetVersion");
    hip.bind(capability_, "hipDeviceComputeCapability");
    hip.bind(get_device_, "hipGetDevice");
    hip.bind(set_device_, "hipSetDevice");
    hip.bind(take_last_error_, "hipGetLastError");
    start("check that /dev/kfd and /dev/dri are there and that you are in the render group");
    check(runtime_version_(&version_), "give its version");
    if (version_ / 10'000'000 < kOldestRocm) {
      throw GpuError(
          concat("AMD: HIP ", version(), " is too old; install ROCm ", kOldestRocm, " or later"));
    }
  }

  const Compiler& compiler() const override { return compiler_; }

  std::string version() const override {
    return concat(version_ / 10'000'000, '.', version_ / 100'000 % 100, '.', version_ % 100'000);
  }

  int current_device() const override {
    int device = 0;
    check(get_device_(&device), "name the current device");
    return device;
  }

  // The exact gfx name is only in hipDeviceProp_t, whose layout changes between releases.
  std::string architecture(int device) const override {
    int major = 0, minor = 0;
    check(capability_(&major, &minor, device), "give its architecture");
    return concat("gfx", major, '.', minor, ' ', device_name(device));
  }

  // Given no architecture, hipRTC compiles for the calling thread's device.
  std::vector<std::string> compile_options(int) const override {
    return {"-std=c++17", "-O3", "-ffp-contract=off"};
  }

  int enter(int device) const override {
    const int previous = current_device();
    check(set_device_(device), "select a device");
    return previous;
  }

  void leave(int previous) const noexcept override { succeeded(set_device_(previous)); }
  void forget_failure() const noexcept override { take_last_error_(); }

 private:
  Compiler compiler_;
  int version_ = 0;
  int (*runtime_version_)(int*);
  int (*capability_)(int*, int*, int);
  int (*get_device_)(int*);
  int (*set_device_)(int);
  int (*take_last_error_)();
};

}  // namespace

std::unique_ptr<Runtime> open_hip() {
  const auto hip = find_rocm_library("amdhip64", kOldestRocm);
  if (!hip) {
    throw GpuError(concat("AMD: libamdhip64.so is missing; install ROCm ", kOldestRocm,
                          " or later, or set ROCM_HOME to it"));
  }
  return std::make_unique<HipRuntime>(*hip);
}

}  // namespace cucim::gpu
