#include "gpu/context.h"

#include "cucim/error.h"
#include "gpu/kernel_cache.h"
#include "gpu/kernel_sources.h"
#include "support/text.h"

namespace cucim::gpu {

Context& Context::of(Device device) {
  const Runtime& runtime = Runtime::get();
  static const auto& contexts = *[&] {
    auto* all = new std::vector<std::unique_ptr<Context>>(runtime.device_count());
    for (int i = 0; i < int(all->size()); ++i) (*all)[i].reset(new Context(runtime, i));
    return all;
  }();
  if (device.ordinal < 0 || device.ordinal >= int(contexts.size())) {
    throw GpuError(concat("there is no device cuda:", device.ordinal,
                          "; the last is cuda:", contexts.size() - 1));
  }
  return *contexts[device.ordinal];
}

std::string Context::fingerprint() const {
  return concat(int(runtime_.vendor()), '\n', runtime_.version(), '\n',
                runtime_.compiler().fingerprint(), '\n', runtime_.architecture(ordinal_), '\n');
}

Function Context::kernel(const std::string& name) {
  const std::lock_guard lock(mutex_);
  Function& known = kernels_[name];
  if (!known) known = compile(name);
  return known;
}

Function Context::compile(const std::string& name) const {
  const DeviceScope scope = enter();
  const std::string source = kernel_source(name);
  const std::vector<std::string> options = runtime_.compile_options(ordinal_);
  std::string key = fingerprint();
  for (const std::string& option : options) key += option + '\n';
  key += source;

  if (const auto code = find_compiled(key)) {
    try {
      return runtime_.load(*code, name);
    } catch (const GpuError&) {
      // Two AMD chips can share a name and need different code.
    }
  }
  const std::string code = runtime_.compiler().compile(source, options);
  store_compiled(key, code);
  return runtime_.load(code, name);
}

}  // namespace cucim::gpu
