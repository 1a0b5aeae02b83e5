// Any bytes as a TIFF file: it opens and reads, or throws one of our errors.

#include "../memory_source.h"
#include "cucim/read/reader.h"
#include "cucim/slide/slide.h"

using namespace cucim;

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  stop_threads();  // so that a finding repeats
  return setenv("CUCIM_MAX_TILE_BYTES", "1000000", 1);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const SlideLayout layout =
      find_layout(tiff::File(std::make_shared<MemorySource>(Bytes(data, size))));
  const tiff::Directory& directory = layout.levels.back();
  directory.real(tiff::Tag::width);
  const Level level = directory.has(tiff::Tag::ndpi_version)
                          ? describe_by_restart_intervals(directory, "level", layout.fill)
                          : describe(directory, "level", layout.fill);
  read_region(level, {-1, 3, 20, 20});
  return 0;
} catch (const FormatError&) {
  return 0;
} catch (const ReadError&) {
  return 0;
}
