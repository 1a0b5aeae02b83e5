#include "gpu/va_driver.h"

#include <set>

#include "support/text.h"

namespace cucim::gpu {
namespace {

constexpr const char *kPathVariable = "LIBVA_DRIVERS_PATH", *kNameVariable = "LIBVA_DRIVER_NAME";
constexpr const char* kDefaultName = "radeonsi";  // libva's choice for an AMD GPU

std::set<std::string> driver_names_in(const std::filesystem::path& folder) {
  constexpr std::string_view kEnding = "_drv_video.so";
  std::set<std::string> names;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string file = entry.path().filename();
    if (file.ends_with(kEnding)) names.insert(file.substr(0, file.size() - kEnding.size()));
  }
  return names;
}

std::string name_in_use() {
  const std::string name = environment(kNameVariable);
  return name.empty() ? kDefaultName : name;
}

}  // namespace

std::optional<VaDriver> find_rocm_va_driver(const Folders& library_folders) {
  for (const std::filesystem::path& libraries : library_folders) {
    for (const std::filesystem::path& folder : {libraries / "rocm_sysdeps/lib", libraries}) {
      const std::set<std::string> names = driver_names_in(folder);
      if (names.contains(name_in_use())) return VaDriver{folder, name_in_use()};
      // The usual name is a link, which wheels cannot hold.
      if (names.contains(kDefaultName)) return VaDriver{folder, kDefaultName};
      if (!names.empty()) return VaDriver{folder, *names.begin()};
    }
  }
  return std::nullopt;
}

void prefer(const VaDriver& driver) {
  setenv(kPathVariable, driver.folder.c_str(), /*overwrite=*/0);
  if (environment(kPathVariable) == driver.folder && driver.name != kDefaultName) {
    setenv(kNameVariable, driver.name.c_str(), /*overwrite=*/0);
  }
}

std::string va_api_cure(const std::optional<VaDriver>& rocms) {
  if (!rocms) {
    const bool is_steered = std::getenv(kPathVariable) || std::getenv(kNameVariable);
    return concat(is_steered ? "unset LIBVA_DRIVER_NAME and LIBVA_DRIVERS_PATH, or " : "",
                  "install ROCm's mesa-amdgpu-va-drivers");
  }
  if (environment(kPathVariable) == rocms->folder && name_in_use() == rocms->name) {
    return concat("it had ROCm's own driver from ", rocms->folder.string(),
                  ", so update the amdgpu kernel driver, or set CUCIM_JPEG_DECODER=kernels");
  }
  return concat("for ROCm's own driver, set ", kPathVariable, '=', rocms->folder.string(), " and ",
                kNameVariable, '=', rocms->name, ", or unset both");
}

}  // namespace cucim::gpu
