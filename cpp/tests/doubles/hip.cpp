// libamdhip64.

#include <utility>

#include "gpu.h"

using namespace doubles;
using std::size_t;

namespace {

// From HIP 7.0 a failure stays the thread's last error, whatever succeeds later, until it is read.
int recorded(int status) {
  if (status != kSuccess) last_error() = status;
  return status;
}

}  // namespace

extern "C" {

int hipGetLastError() { return std::exchange(last_error(), kSuccess); }
int hipInit(unsigned) { return recorded(device_count() ? kSuccess : kInvalidDevice); }
int hipRuntimeGetVersion(int* version) {
  return *version = int(setting("CUCIM_DOUBLE_VERSION", 70051831)), kSuccess;
}
int hipDrvGetErrorString(int status, const char** text) { return error_text(status, text); }
int hipGetDeviceCount(int* count) {
  return recorded((*count = device_count()) ? kSuccess : kNoDevice);
}
int hipDeviceGetName(char* name, int length, int device) {
  return device_name(name, length, device);
}
int hipDeviceComputeCapability(int* major, int* minor, int) {
  return *major = 9, *minor = 4, kSuccess;
}
int hipPointerGetAttribute(void* value, int attribute, const void* pointer) {
  return recorded(pointer_attribute(value, attribute, pointer));
}

// A new thread starts on device 0.
int hipGetDevice(int* device) {
  *device = current_device() == kNoCurrentDevice ? 0 : current_device();
  return kSuccess;
}

int hipSetDevice(int device) {
  if (device < 0 || device >= device_count()) return recorded(kInvalidDevice);
  current_device() = device;
  return kSuccess;
}

int hipMalloc(void** memory, size_t bytes) {
  return recorded(allocate(memory, bytes, current_device()));
}
int hipHostMalloc(void** memory, size_t bytes, unsigned) {
  return recorded(allocate(memory, bytes, kPinned));
}
int hipFree(void* memory) { return recorded(release(memory)); }
int hipHostFree(void* memory) { return recorded(release(memory)); }
int hipStreamCreateWithPriority(Stream** stream, unsigned, int) {
  return recorded(create_stream(stream));
}
int hipStreamDestroy(Stream* stream) { return recorded(destroy_stream(stream)); }
int hipStreamSynchronize(Stream* stream) { return recorded(synchronize(stream)); }
int hipDeviceSynchronize() { return recorded(synchronize_device()); }
int hipMemcpyHtoDAsync(void* to, const void* from, size_t bytes, Stream* stream) {
  return recorded(copy(to, from, bytes, stream, true));
}
int hipMemcpyDtoHAsync(void* to, const void* from, size_t bytes, Stream* stream) {
  return recorded(copy(to, from, bytes, stream, false));
}
int hipModuleLoadData(void** module, const void* code) {
  return recorded(load_module(module, code));
}
int hipModuleGetFunction(void** function, void* module, const char* name) {
  return recorded(find_function(function, module, name));
}

int hipModuleLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned x, unsigned y, unsigned z, unsigned shared_bytes, Stream* stream,
                          void** arguments, void**) {
  if (size_t(grid_x) * x >> 32) return recorded(kInvalidValue);  // it counts threads in 32 bits
  return recorded(
      launch(function, {grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes, stream, arguments));
}

}  // extern "C"
