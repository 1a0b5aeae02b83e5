#include "gpu/library.h"

#include <dlfcn.h>
#include <link.h>

#include "cucim/error.h"
#include "cucim/gpu/gpu.h"
#include "support/text.h"

namespace cucim::gpu {
namespace {

Folders& packages = *new Folders;

}  // namespace

void set_package_folders(std::vector<std::string> folders) {
  packages.assign(folders.begin(), folders.end());
}

const Folders& package_folders() { return packages; }

std::optional<Library> Library::find(const std::vector<std::string>& names,
                                     const Folders& folders) {
  for (const std::string& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return Library(handle);
  }
  std::string complaint;
  for (const std::filesystem::path& folder : folders) {
    for (const std::string& name : names) {
      std::error_code unreadable;
      if (!exists(folder / name, unreadable)) continue;
      if (void* handle = dlopen((folder / name).c_str(), RTLD_LAZY)) return Library(handle);
      if (complaint.empty())
        complaint = concat("cannot load ", (folder / name).string(), ": ", dlerror());
    }
  }
  for (const std::string& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_LAZY)) return Library(handle);
  }
  if (!complaint.empty()) throw GpuError(complaint);
  return std::nullopt;
}

Library::Library(void* handle) : handle_(handle) {
  const link_map* loaded = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, &loaded);
  std::error_code gone;
  path_ = std::filesystem::canonical(loaded->l_name, gone);
}

void* Library::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (!address) throw GpuError(concat(path_.string(), " is too old: it has no ", name));
  return address;
}

}  // namespace cucim::gpu
