// libcuda. A context is its device's number plus one.

#include <cstdint>
#include <vector>

#include "gpu.h"

using namespace doubles;
using std::size_t;

namespace {

thread_local std::vector<int> pushed_over;

}  // namespace

extern "C" {

int cuInit(unsigned) { return device_count() ? kSuccess : kNoDevice; }
int cuDriverGetVersion(int* version) { return *version = 13000, kSuccess; }
int cuGetExportTable(const void**, const void*) { return kInvalidValue; }  // NVRTC asks
int cuGetErrorString(int status, const char** text) { return error_text(status, text); }
int cuDeviceGetCount(int* count) { return *count = device_count(), kSuccess; }
int cuDeviceGetName(char* name, int length, int device) {
  return device_name(name, length, device);
}
int cuDeviceGetAttribute(int* value, int attribute, int) {
  const int capability = int(setting("CUCIM_DOUBLE_CAPABILITY", 90));
  return *value = attribute == 75 ? capability / 10 : capability % 10, kSuccess;
}
int cuPointerGetAttribute(void* value, int attribute, const void* pointer) {
  return pointer_attribute(value, attribute, pointer);
}

int cuDevicePrimaryCtxRetain(std::intptr_t* context, int device) {
  *context = device + 1;
  return device < device_count() ? kSuccess : kInvalidDevice;
}

int cuCtxPushCurrent_v2(std::intptr_t context) {
  pushed_over.push_back(current_device());
  current_device() = int(context - 1);
  return kSuccess;
}

int cuCtxPopCurrent_v2(std::intptr_t* context) {
  if (pushed_over.empty()) return kInvalidContext;
  *context = current_device() + 1;
  current_device() = pushed_over.back();
  pushed_over.pop_back();
  return kSuccess;
}

int cuCtxGetCurrent(std::intptr_t* context) { return *context = current_device() + 1, kSuccess; }

int cuCtxGetDevice(int* device) {
  *device = current_device();
  return *device == kNoCurrentDevice ? kInvalidContext : kSuccess;
}

int cuMemAlloc_v2(void** memory, size_t bytes) { return allocate(memory, bytes, current_device()); }
int cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  return allocate(memory, bytes, kPinned);
}
int cuMemFree_v2(void* memory) { return release(memory); }
int cuMemFreeHost(void* memory) { return release(memory); }
int cuStreamCreateWithPriority(Stream** stream, unsigned, int) { return create_stream(stream); }
int cuStreamDestroy_v2(Stream* stream) { return destroy_stream(stream); }
int cuStreamSynchronize(Stream* stream) { return synchronize(stream); }
int cuCtxSynchronize() { return synchronize_device(); }
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  return copy(to, from, bytes, stream, true);
}
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  return copy(to, from, bytes, stream, false);
}
int cuModuleLoadData(void** module, const void* code) { return load_module(module, code); }
int cuModuleGetFunction(void** function, void* module, const char* name) {
  return find_function(function, module, name);
}

int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                   unsigned y, unsigned z, unsigned shared_bytes, Stream* stream, void** arguments,
                   void**) {
  return launch(function, {grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes, stream, arguments);
}

}  // extern "C"
