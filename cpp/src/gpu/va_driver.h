// The VA-API driver through which rocJPEG reaches the hardware. libva opens NAME_drv_video.so, with
// the name in LIBVA_DRIVER_NAME, from the folders in LIBVA_DRIVERS_PATH or else the distribution's.
#pragma once

#include "gpu/library.h"

namespace cucim::gpu {

struct VaDriver {
  std::filesystem::path folder;
  std::string name;
};

// The one that ROCm ships in or under one of its library folders.
std::optional<VaDriver> find_rocm_va_driver(const Folders& library_folders);

// Points libva at it, as far as the user has not chosen otherwise.
void prefer(const VaDriver& driver);

// What to do when VA-API has not started, given ROCm's own driver if there is one.
std::string va_api_cure(const std::optional<VaDriver>& rocms);

}  // namespace cucim::gpu
