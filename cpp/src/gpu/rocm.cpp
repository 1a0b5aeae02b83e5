#include "gpu/rocm.h"

#include "support/text.h"

namespace cucim::gpu {
namespace {

namespace fs = std::filesystem;

constexpr int kNewestMajor = 12;

// /usr/bin/hipcc is usually a link into the installation. Where it is not, the system's loader
// finds the libraries by itself, and /usr is no ROCm root.
std::optional<fs::path> root_around_hipcc(const std::string& folders) {
  std::istringstream search_path(folders);
  for (std::string folder; std::getline(search_path, folder, ':');) {
    std::error_code absent;
    const fs::path hipcc = fs::canonical(fs::path(folder) / "hipcc", absent);
    if (absent) continue;
    const fs::path root = hipcc.parent_path().parent_path();
    if (root != "/usr" && root != "/") return root;
  }
  return std::nullopt;
}

}  // namespace

Folders rocm_roots(const RocmHints& hints) {
  Folders roots;
  for (const std::string& root : {hints.rocm_home, hints.rocm_path}) {
    if (!root.empty()) roots.push_back(root);
  }
  for (const fs::path& packages : hints.packages) {
    for (const char* package : {"_rocm_sdk_core", "_rocm_sdk_libraries", "_rocm_sdk_devel"}) {
      roots.push_back(packages / package);
    }
  }
  if (const auto root = root_around_hipcc(hints.search_path)) roots.push_back(*root);
  roots.push_back("/opt/rocm");
  return roots;
}

std::optional<Library> find_rocm_library(const std::string& stem, int oldest,
                                         const Library* neighbour) {
  std::vector<std::string> names;
  for (int major = kNewestMajor; major >= oldest; --major) {
    names.push_back(concat("lib", stem, ".so.", major));
  }
  names.push_back("lib" + stem + ".so");  // as PyTorch's wheels call their copy
  Folders folders;
  if (neighbour) folders.push_back(neighbour->path().parent_path());
  const RocmHints hints{environment("ROCM_HOME"), environment("ROCM_PATH"), environment("PATH"),
                        package_folders()};
  for (const fs::path& root : rocm_roots(hints)) {
    folders.insert(folders.end(), {root / "lib", root / "lib64"});
  }
  return Library::find(names, folders);
}

}  // namespace cucim::gpu
