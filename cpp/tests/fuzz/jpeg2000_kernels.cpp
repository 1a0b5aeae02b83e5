// Any bytes as a JPEG 2000 tile: the emulated GPU gives OpenJPEG's pixels, or the CPU's error.

#include "both_devices.h"
#include "codec/jpeg2000_header.h"

using namespace cucim;

// Elsewhere OpenJPEG's compiler may fuse the 9/7 wavelet's arithmetic, which then rounds otherwise.
#ifdef __x86_64__
constexpr bool kFloatsAreExact = true;
#else
constexpr bool kFloatsAreExact = false;
#endif

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Bytes tile(data, size);
  const auto on_gpu = decode_on({0}, Compression::jpeg2000, tile);
  const auto on_cpu = decode_on({}, Compression::jpeg2000, tile);
  if (on_gpu == on_cpu) return 0;
  const bool are_both_pixels = on_gpu.index() == 0 && on_cpu.index() == 0;
  if (kFloatsAreExact || !are_both_pixels) std::abort();
  if (jpeg2000::read_header(tile).components[0].coding.is_reversible) std::abort();
  return 0;
}
