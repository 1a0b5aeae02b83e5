#include "cucim/read/reader.h"
#include "gpu/cuda_toolkit.h"
#include "gpu/rocm.h"
#include "support/trace.h"

namespace cucim {
namespace {

// ROCTX first: only machines with ROCm have it, while NVTX comes along with many packages.
std::optional<Tracer> find_tracer() {
  std::string prefix = "roctx";
  auto library = gpu::find_rocm_library("rocprofiler-sdk-roctx", 0);
  if (!library) library = gpu::find_rocm_library("roctx64", 0);
  if (!library) {
    prefix = "nvtx";
    library = gpu::Library::find({"libnvtx3interop.so.1", "libnvToolsExt.so.1"},
                                 gpu::cuda_toolkit_folders());
  }
  if (!library) return std::nullopt;
  Tracer found{};
  library->bind(found.push, prefix + "RangePushA");
  library->bind(found.pop, prefix + "RangePop");
  return found;
}

}  // namespace

bool set_tracing(bool is_on) {
  tracer = nullptr;
  if (!is_on) return true;
  static const std::optional<Tracer> found = find_tracer();
  if (found) tracer = &*found;
  return found.has_value();
}

}  // namespace cucim
