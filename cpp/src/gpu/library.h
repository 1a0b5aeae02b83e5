#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace cucim::gpu {

using Folders = std::vector<std::filesystem::path>;

// A vendor's shared library. It is never unloaded, because drivers keep threads running.
class Library {
 public:
  // Takes the copy that the process already has, so as to share it with CuPy or PyTorch; else the
  // first in `folders`; else the system's. Throws GpuError if one is there and will not load.
  static std::optional<Library> find(const std::vector<std::string>& names, const Folders& folders);

  const std::filesystem::path& path() const { return path_; }

  // Throws GpuError if the library has no such function.
  template <class Function>
  void bind(Function*& function, const std::string& name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

 private:
  explicit Library(void* handle);
  void* symbol(const std::string& name) const;

  void* handle_;
  std::filesystem::path path_;
};

// As given to set_package_folders.
const Folders& package_folders();

}  // namespace cucim::gpu
