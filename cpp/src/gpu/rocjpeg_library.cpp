#include "gpu/rocjpeg_library.h"

#include "gpu/rocm.h"
#include "gpu/runtime.h"

namespace cucim::gpu {
namespace {

// rocJPEG needs the VA driver that ROCm ships, and libva would pick the distribution's.
void prefer_rocm_va_driver(const Library& rocjpeg) {
  Folders folders = {rocjpeg.path().parent_path(), Runtime::get().library().path().parent_path()};
  for (const std::filesystem::path& folder : folders) {
    const std::filesystem::path drivers = folder / "rocm_sysdeps/lib";
    std::error_code unreadable;
    if (is_directory(drivers, unreadable))
      setenv("LIBVA_DRIVERS_PATH", drivers.c_str(), /*overwrite=*/0);
  }
}

std::optional<RocJpegLibrary> load() {
  const auto library = find_rocm_library("rocjpeg", 0, &Runtime::get().library());
  if (!library) return std::nullopt;
  prefer_rocm_va_driver(*library);
  RocJpegLibrary api;
  library->bind(api.create, "rocJpegCreate");
  library->bind(api.destroy, "rocJpegDestroy");
  library->bind(api.create_stream, "rocJpegStreamCreate");
  library->bind(api.destroy_stream, "rocJpegStreamDestroy");
  library->bind(api.parse, "rocJpegStreamParse");
  library->bind(api.decode_batch, "rocJpegDecodeBatched");
  return api;
}

}  // namespace

const RocJpegLibrary* RocJpegLibrary::get() {
  static const std::optional<RocJpegLibrary> loaded = load();
  return loaded ? &*loaded : nullptr;
}

}  // namespace cucim::gpu
