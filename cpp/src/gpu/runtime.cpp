#include "gpu/runtime.h"

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "cucim/error.h"
#include "support/per_process.h"
#include "support/text.h"

namespace cucim::gpu {
namespace {

// Both vendors use these numbers.
constexpr int kOutOfMemory = 2;
constexpr int kMemoryTypeAttribute = 2, kDeviceOrdinalAttribute = 9, kDeviceMemory = 2;
constexpr unsigned kPortableAndMapped = 3, kNonBlocking = 1;
constexpr int kHighPriority = -1;  // so that a model's kernels do not hold up its next batch

std::atomic<Runtime*> opened{nullptr};
std::atomic<bool> inherited{false};

std::unique_ptr<Runtime> open_any() {
  const std::string wanted = setting("CUCIM_GPU_RUNTIME", {"auto", "cuda", "hip"});
  std::string reasons;
  for (const auto& [name, open] : {std::pair("cuda", &open_cuda), std::pair("hip", &open_hip)}) {
    if (wanted != "auto" && wanted != name) continue;
    try {
      return open();
    } catch (const GpuError& error) {
      reasons += concat(' ', error.what(), '.');
    }
  }
  throw GpuError("there is no usable GPU." + reasons + " `cucim doctor` looks further.");
}

}  // namespace

Runtime& Runtime::get() {
  if (inherited) {
    throw GpuError(
        "the GPU was used before this process was forked, so it cannot be used here; start "
        "workers with the 'spawn' method");
  }
  if (Runtime* runtime = opened) return *runtime;
  struct Opening {
    std::mutex mutex;
  };
  const std::lock_guard lock(per_process<Opening>().mutex);
  if (!opened) {
    opened = open_any().release();
    pthread_atfork(nullptr, nullptr, [] { inherited = true; });
  }
  return *opened;
}

bool Runtime::is_inherited() { return inherited; }

Runtime::Runtime(Vendor vendor, Library library) : vendor_(vendor), library_(std::move(library)) {
  const auto bind = [&](auto& function, const char* cuda_name, const char* hip_name) {
    library_.bind(function, vendor == Vendor::nvidia ? cuda_name : hip_name);
  };
  bind(initialise_, "cuInit", "hipInit");
  bind(error_text_, "cuGetErrorString", "hipDrvGetErrorString");
  bind(device_count_, "cuDeviceGetCount", "hipGetDeviceCount");
  bind(device_name_, "cuDeviceGetName", "hipDeviceGetName");
  bind(pointer_attribute_, "cuPointerGetAttribute", "hipPointerGetAttribute");
  bind(allocate_, "cuMemAlloc_v2", "hipMalloc");
  bind(allocate_pinned_, "cuMemHostAlloc", "hipHostMalloc");
  bind(free_, "cuMemFree_v2", "hipFree");
  bind(free_pinned_, "cuMemFreeHost", "hipHostFree");
  bind(create_stream_, "cuStreamCreateWithPriority", "hipStreamCreateWithPriority");
  bind(destroy_stream_, "cuStreamDestroy_v2", "hipStreamDestroy");
  bind(upload_, "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync");
  bind(download_, "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync");
  bind(load_module_, "cuModuleLoadData", "hipModuleLoadData");
  bind(find_function_, "cuModuleGetFunction", "hipModuleGetFunction");
  bind(launch_, "cuLaunchKernel", "hipModuleLaunchKernel");
  bind(synchronize_stream_, "cuStreamSynchronize", "hipStreamSynchronize");
  bind(synchronize_device_, "cuCtxSynchronize", "hipDeviceSynchronize");
}

void Runtime::start(const std::string& cure) const {
  const int started = initialise_(0);
  int count = 0;
  const int counted = device_count_(&count);
  if (succeeded(started) && succeeded(counted) && count > 0) return;
  throw GpuError(concat(vendor_ == Vendor::nvidia ? "NVIDIA: " : "AMD: ", library_.path().string(),
                        " finds no device (", describe(started ? started : counted), "); ", cure));
}

std::string Runtime::describe(int status) const {
  const char* text = nullptr;
  return succeeded(error_text_(status, &text)) && text ? text : concat("error ", status);
}

bool Runtime::succeeded(int status) const noexcept {
  if (status != 0) forget_failure();
  return status == 0;
}

void Runtime::check(int status, const char* action) const {
  if (succeeded(status)) return;
  const std::string message = concat("the GPU failed to ", action, ": ", describe(status));
  if (status == kOutOfMemory) throw GpuOutOfMemory(message);
  throw GpuError(message);
}

int Runtime::device_count() const {
  int count = 0;
  check(device_count_(&count), "count its devices");
  return count;
}

std::string Runtime::device_name(int device) const {
  char name[256] = {};
  check(device_name_(name, sizeof name - 1, device), "give its name");
  return name;
}

int Runtime::device_of(const void* memory) const {
  int device = 0;
  check(pointer_attribute_(&device, kDeviceOrdinalAttribute, memory), "recognise an array");
  return device;
}

bool Runtime::is_device_memory(const void* memory) const {
  int type = 0;
  return succeeded(pointer_attribute_(&type, kMemoryTypeAttribute, memory)) &&
         type == kDeviceMemory;
}

void* Runtime::allocate(std::size_t bytes) const {
  void* memory = nullptr;
  check(allocate_(&memory, bytes), concat("allocate ", bytes, " bytes").c_str());
  return memory;
}

void* Runtime::allocate_pinned(std::size_t bytes) const {
  void* memory = nullptr;
  check(allocate_pinned_(&memory, bytes, kPortableAndMapped), "pin host memory");
  return memory;
}

Stream Runtime::create_stream() const {
  Stream stream = nullptr;
  check(create_stream_(&stream, kNonBlocking, kHighPriority), "create a stream");
  return stream;
}

void Runtime::upload(void* device, const void* host, std::size_t bytes, Stream stream) const {
  check(upload_(device, host, bytes, stream), "copy from the host");
}

void Runtime::download(void* host, const void* device, std::size_t bytes, Stream stream) const {
  check(download_(host, device, bytes, stream), "copy to the host");
}

Function Runtime::load(const std::string& code, const std::string& name) const {
  void* module = nullptr;
  Function function = nullptr;
  check(load_module_(&module, code.data()), "load a kernel");
  check(find_function_(&function, module, name.c_str()), "find a kernel");
  return function;
}

void Runtime::launch(Function kernel, LaunchShape shape, void** arguments, Stream stream) const {
  check(launch_(kernel, shape.blocks_x, shape.blocks_y, 1, shape.threads_x, shape.threads_y, 1, 0,
                stream, arguments, nullptr),
        "launch a kernel");
}

void Runtime::synchronize(Stream stream) const {
  check(synchronize_stream_(stream), "finish its work");
}

void Runtime::synchronize_device() const { check(synchronize_device_(), "finish its work"); }

Machine describe_machine() {
  const Runtime& runtime = Runtime::get();
  Machine machine{runtime.vendor(),
                  runtime.version(),
                  runtime.library().path(),
                  runtime.compiler().version(),
                  runtime.compiler().library().path(),
                  {}};
  for (int device = 0; device < runtime.device_count(); ++device) {
    machine.device_names.push_back(runtime.device_name(device));
  }
  return machine;
}

bool is_on_gpu(const void* memory) {
  try {
    return Runtime::get().is_device_memory(memory);
  } catch (const GpuError&) {
    return false;
  }
}

Vendor vendor() { return Runtime::get().vendor(); }

Device current_device() { return {Runtime::get().current_device()}; }

Device device_of(const void* memory) { return {Runtime::get().device_of(memory)}; }

}  // namespace cucim::gpu
