#include "gpu/nvrtc.h"

#include <algorithm>

#include "cucim/error.h"
#include "gpu/cuda_toolkit.h"
#include "support/text.h"

namespace cucim::gpu {
namespace {

constexpr int kOldestToolkit = 12, kNewestExtra = 13;
constexpr int kOldestInCuda13 = 75;

std::ptrdiff_t count_served(const Library& nvrtc, const std::vector<int>& architectures) {
  int (*count_known)(int*), (*list_known)(int*);
  nvrtc.bind(count_known, "nvrtcGetNumSupportedArchs");
  nvrtc.bind(list_known, "nvrtcGetSupportedArchs");
  int count = 0;
  count_known(&count);
  std::vector<int> known(count);
  list_known(known.data());
  return std::ranges::count_if(architectures,
                               [&](int it) { return std::ranges::count(known, it) > 0; });
}

// NVRTC opens its built-in headers by a bare name, and some wheels of it do not say where they are.
Compiler with_builtins(const Library& nvrtc) {
  Compiler compiler(nvrtc, "nvrtc", "CUBIN");
  Library::find({"libnvrtc-builtins.so." + compiler.version()}, {nvrtc.path().parent_path()});
  return compiler;
}

std::string how_to_install(int driver_major, int architecture) {
  const int major =
      architecture < kOldestInCuda13 ? kOldestToolkit : std::min(driver_major, kNewestExtra);
  return concat("install anycim with its extra, as in pip install --upgrade '.[cuda", major, "]'");
}

}  // namespace

Compiler find_nvrtc(int driver_major, const std::vector<int>& architectures) {
  if (driver_major < kOldestToolkit)
    throw GpuError(concat("NVIDIA: the driver must support CUDA ", kOldestToolkit));
  std::optional<Library> best;
  std::ptrdiff_t most_served = 0;
  std::string fault = "the run-time compiler libnvrtc is missing";
  // A driver cannot run code from a toolkit of a later major version.
  for (int major = driver_major; major >= kOldestToolkit; --major) {
    const auto nvrtc = Library::find({concat("libnvrtc.so.", major)}, cuda_toolkit_folders());
    if (!nvrtc) continue;
    const std::ptrdiff_t served = count_served(*nvrtc, architectures);
    if (served == std::ssize(architectures)) return with_builtins(*nvrtc);
    if (served > most_served) best = nvrtc, most_served = served;
    fault = concat(nvrtc->path().string(), " has no code for sm_", architectures.front());
  }
  if (best) return with_builtins(*best);
  throw GpuError(
      concat("NVIDIA: ", fault, "; ", how_to_install(driver_major, architectures.front())));
}

}  // namespace cucim::gpu
