#include "lossless.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  cucim::compare_devices(cucim::Compression::lzw, {data, size});
  return 0;
}
