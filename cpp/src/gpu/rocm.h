// Finding a ROCm installation.
#pragma once

#include "gpu/library.h"

namespace cucim::gpu {

struct RocmHints {
  std::string rocm_home, rocm_path, search_path;
  Folders packages;
};

// Where ROCm may be, best first: ROCM_HOME, ROCM_PATH, the pip SDK, around hipcc, /opt/rocm.
Folders rocm_roots(const RocmHints& hints);

// lib`stem`.so of any major version from `oldest` on. `neighbour`'s folder is tried first, so that
// the parts of two installations are not mixed.
std::optional<Library> find_rocm_library(const std::string& stem, int oldest,
                                         const Library* neighbour = nullptr);

}  // namespace cucim::gpu
