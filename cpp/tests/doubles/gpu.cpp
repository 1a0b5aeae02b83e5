#include "gpu.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "emulator.h"

namespace doubles {

struct Stream {
  int device;
  std::deque<std::function<void()>> queued;
};

namespace {

struct Allocation {
  std::size_t bytes;
  int owner;
};

struct Module {
  int device, wave_size;
  std::string source;
  const emulator::Kernel* kernel;
};

struct Machine {
  std::recursive_mutex mutex;
  std::map<const char*, Allocation> allocations;
  std::size_t device_bytes = 0;
  std::set<Stream*> streams;
  std::deque<Module> modules;
};

Machine& machine = *new Machine;

bool is_on_current_device(Stream* stream) {
  return machine.streams.contains(stream) && stream->device == current_device();
}

const Allocation* allocation_of(const void* memory, std::size_t bytes) {
  const char* first = static_cast<const char*>(memory);
  auto found = machine.allocations.upper_bound(first);
  if (found == machine.allocations.begin()) return nullptr;
  --found;
  return first + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

}  // namespace

long setting(const char* name, long unless_set) {
  const char* value = std::getenv(name);
  return value ? std::atol(value) : unless_set;
}

int device_count() { return int(setting("CUCIM_DOUBLE_DEVICES", 2)); }

int& current_device() {
  thread_local int device = kNoCurrentDevice;
  return device;
}

int& last_error() {
  thread_local int status = kSuccess;
  return status;
}

int error_text(int status, const char** text) {
  *text = status == kOutOfMemory ? "out of memory" : status == kNoDevice ? "no device" : "misuse";
  return kSuccess;
}

int device_name(char* name, int length, int device) {
  std::snprintf(name, length, "Emulated GPU %d", device);
  return kSuccess;
}

int pointer_attribute(void* value, int attribute, const void* pointer) {
  constexpr int kMemoryType = 2, kDeviceOrdinal = 9, kOnDevice = 2;
  const std::lock_guard lock(machine.mutex);
  const Allocation* allocation = allocation_of(pointer, 1);
  if (attribute == kMemoryType && allocation)
    return *static_cast<int*>(value) = kOnDevice, kSuccess;
  if (attribute != kDeviceOrdinal) return kInvalidValue;
  *static_cast<int*>(value) =
      allocation ? allocation->owner : 0;  // the CuPy stand-in's, if not ours
  return kSuccess;
}

int allocate(void** memory, std::size_t bytes, int owner) {
  if (current_device() == kNoCurrentDevice) return kInvalidContext;
  const std::lock_guard lock(machine.mutex);
  if (owner != kPinned) {
    if (machine.device_bytes + bytes > std::size_t(setting("CUCIM_DOUBLE_MEMORY", 4L << 30))) {
      return kOutOfMemory;
    }
    machine.device_bytes += bytes;
  }
  if (posix_memalign(memory, 256, bytes) != 0) std::abort();
  std::memset(*memory, 0xCD, bytes);
  machine.allocations[static_cast<char*>(*memory)] = {bytes, owner};
  return kSuccess;
}

int release(void* memory) {
  const std::lock_guard lock(machine.mutex);
  const auto allocation = machine.allocations.extract(static_cast<char*>(memory));
  if (!allocation) return kInvalidValue;
  if (allocation.mapped().owner != kPinned) machine.device_bytes -= allocation.mapped().bytes;
  std::free(memory);
  return kSuccess;
}

bool is_owned_by(int owner, const void* memory, std::size_t bytes) {
  const std::lock_guard lock(machine.mutex);
  const Allocation* allocation = allocation_of(memory, bytes);
  return allocation && allocation->owner == owner;
}

int create_stream(Stream** stream) {
  if (current_device() == kNoCurrentDevice) return kInvalidContext;
  const std::lock_guard lock(machine.mutex);
  machine.streams.insert(*stream = new Stream{current_device(), {}});
  return kSuccess;
}

int destroy_stream(Stream* stream) {
  const std::lock_guard lock(machine.mutex);
  if (!machine.streams.erase(stream)) return kInvalidHandle;
  delete stream;
  return kSuccess;
}

int copy(void* to, const void* from, std::size_t bytes, Stream* stream, bool is_upload) {
  const std::lock_guard lock(machine.mutex);
  if (!is_on_current_device(stream)) return kInvalidHandle;
  if (!is_owned_by(kPinned, is_upload ? from : to, bytes)) return kInvalidValue;
  if (allocation_of(to, 1) && !allocation_of(to, bytes)) return kInvalidValue;
  stream->queued.push_back([=] { std::memcpy(to, from, bytes); });
  return kSuccess;
}

int synchronize(Stream* stream) {
  const std::lock_guard lock(machine.mutex);
  if (!machine.streams.contains(stream)) return kInvalidHandle;
  for (; !stream->queued.empty(); stream->queued.pop_front()) stream->queued.front()();
  return kSuccess;
}

int synchronize_device() {
  if (current_device() == kNoCurrentDevice) return kInvalidContext;
  const std::lock_guard lock(machine.mutex);
  for (Stream* stream : machine.streams) {
    if (stream->device == current_device()) synchronize(stream);
  }
  return kSuccess;
}

int load_module(void** module, const void* code) {
  char* source = nullptr;
  const int wave_size = int(std::strtol(static_cast<const char*>(code), &source, 10));
  if (wave_size != 32 && wave_size != 64) return kInvalidImage;
  const std::lock_guard lock(machine.mutex);
  *module = &machine.modules.emplace_back(Module{current_device(), wave_size, source, nullptr});
  return kSuccess;
}

int find_function(void** function, void* module, const char* name) {
  auto& loaded = *static_cast<Module*>(module);
  try {
    loaded.kernel = &emulator::compile(loaded.source, name, loaded.wave_size);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return kInvalidImage;
  }
  *function = module;
  return kSuccess;
}

int launch(void* function, emulator::Dim3 grid, emulator::Dim3 block, unsigned shared_bytes,
           Stream* stream, void** arguments) {
  const Module& module = *static_cast<Module*>(function);
  const std::lock_guard lock(machine.mutex);
  if (!is_on_current_device(stream) || module.device != stream->device) return kInvalidHandle;
  std::vector<std::string> values;
  for (int i = 0; i < module.kernel->argument_count; ++i) {
    values.emplace_back(static_cast<const char*>(arguments[i]), module.kernel->argument_bytes[i]);
  }
  stream->queued.push_back([=, kernel = module.kernel]() mutable {
    std::vector<void*> addresses;
    for (std::string& value : values) addresses.push_back(value.data());
    emulator::launch(*kernel, grid, block, shared_bytes, addresses.data());
  });
  return kSuccess;
}

}  // namespace doubles
