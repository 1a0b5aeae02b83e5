// NVIDIA: the driver API, on each device's primary context, which CuPy and PyTorch use too.

#include <atomic>

#include "cucim/error.h"
#include "gpu/cuda_toolkit.h"
#include "gpu/nvrtc.h"
#include "gpu/runtime.h"
#include "support/text.h"

namespace cucim::gpu {
namespace {

constexpr int kMajorAttribute = 75, kMinorAttribute = 76;

class CudaRuntime final : public Runtime {
 public:
  explicit CudaRuntime(const Library& driver) : Runtime(Vendor::nvidia, driver) {
    driver.bind(driver_version_, "cuDriverGetVersion");
    driver.bind(attribute_, "cuDeviceGetAttribute");
    driver.bind(retain_context_, "cuDevicePrimaryCtxRetain");
    driver.bind(push_context_, "cuCtxPushCurrent_v2");
    driver.bind(pop_context_, "cuCtxPopCurrent_v2");
    driver.bind(current_context_, "cuCtxGetCurrent");
    driver.bind(context_device_, "cuCtxGetDevice");
    start("check nvidia-smi and CUDA_VISIBLE_DEVICES, and do not fork after using the GPU");
    check(driver_version_(&version_), "give its version");
    std::vector<int> architectures;
    for (int i = 0; i < device_count(); ++i) architectures.push_back(capability(i));
    compiler_.emplace(find_nvrtc(version_ / 1000, architectures));
    contexts_ = std::vector<std::atomic<void*>>(device_count());
  }

  const Compiler& compiler() const override { return *compiler_; }
  std::string version() const override {
    return concat(version_ / 1000, '.', version_ % 1000 / 10);
  }

  int current_device() const override {
    void* context = nullptr;
    int device = 0;
    check(current_context_(&context), "name the current context");
    if (context)
      check(context_device_(&device), "name the current device");  // a new thread has none
    return device;
  }

  std::string architecture(int device) const override { return concat("sm_", capability(device)); }

  std::vector<std::string> compile_options(int device) const override {
    return {"--std=c++17", "--gpu-architecture=" + architecture(device)};
  }

  int enter(int device) const override {
    void* context = contexts_.at(device);
    if (!context) {
      check(retain_context_(&context, device), "create a context");
      contexts_[device] = context;
    }
    check(push_context_(context), "select a device");
    return 0;
  }

  void leave(int) const noexcept override {
    void* popped = nullptr;
    pop_context_(&popped);
  }

 private:
  int capability(int device) const {
    int major = 0, minor = 0;
    check(attribute_(&major, kMajorAttribute, device), "give its architecture");
    check(attribute_(&minor, kMinorAttribute, device), "give its architecture");
    return 10 * major + minor;
  }

  int version_ = 0;
  std::optional<Compiler> compiler_;
  mutable std::vector<std::atomic<void*>> contexts_;
  int (*driver_version_)(int*);
  int (*attribute_)(int*, int, int);
  int (*retain_context_)(void**, int);
  int (*push_context_)(void*);
  int (*pop_context_)(void**);
  int (*current_context_)(void**);
  int (*context_device_)(int*);
};

}  // namespace

Folders cuda_toolkit_folders() {
  Folders folders;
  for (const auto& packages : package_folders()) {
    for (const char* part : {"cu13", "cuda_nvrtc", "nvtx"})
      folders.push_back(packages / "nvidia" / part / "lib");
  }
  for (const std::filesystem::path root :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), environment("CONDA_PREFIX"),
        std::string("/usr/local/cuda")}) {
    if (!root.empty()) folders.insert(folders.end(), {root / "lib64", root / "lib"});
  }
  return folders;
}

std::unique_ptr<Runtime> open_cuda() {
  const auto driver = Library::find({"libcuda.so.1"}, {});
  if (!driver) {
    throw GpuError(
        "NVIDIA: libcuda.so.1 is missing; install the driver, or start the container with --gpus "
        "all");
  }
  return std::make_unique<CudaRuntime>(*driver);
}

}  // namespace cucim::gpu
