#pragma once

#include <map>
#include <mutex>

#include "gpu/result_pool.h"
#include "gpu/runtime.h"

namespace cucim::gpu {

// What the process keeps for one GPU. It is never destroyed: drivers shut down in no set order.
class Context {
 public:
  // Throws GpuError if there is no such device.
  static Context& of(Device device);

  const Runtime& runtime() const { return runtime_; }
  int ordinal() const { return ordinal_; }
  DeviceScope enter() const { return {runtime_, ordinal_}; }
  ResultPool& results() { return results_; }

  void wait_for_all_streams() const {
    const DeviceScope scope = enter();
    runtime_.synchronize_device();
  }

  // Lines that name the vendor, the runtime, the compiler and the chip.
  std::string fingerprint() const;

  // The kernel of that name in the file `name`.cu, compiled at first use.
  Function kernel(const std::string& name);

 private:
  Context(const Runtime& runtime, int ordinal)
      : runtime_(runtime), ordinal_(ordinal), results_(*this) {}

  Function compile(const std::string& name) const;

  const Runtime& runtime_;
  int ordinal_;
  ResultPool results_;
  std::mutex mutex_;
  std::map<std::string, Function> kernels_;
};

// One T for each GPU, made from its Context at first use.
template <class T>
T& per_device(Context& context) {
  static auto& mutex = *new std::mutex;
  static auto& instances = *new std::map<int, T>;
  const std::lock_guard lock(mutex);
  return instances.try_emplace(context.ordinal(), context).first->second;
}

}  // namespace cucim::gpu
