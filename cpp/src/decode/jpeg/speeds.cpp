#include "decode/jpeg/speeds.h"

#include <cmath>

#include "decode/jpeg/decoders.h"
#include "decode/jpeg/self_test.h"
#include "gpu/kernel_cache.h"
#include "gpu/kernel_sources.h"
#include "gpu/rocjpeg_library.h"
#include "support/text.h"

namespace cucim {
namespace {

// Its contents are a line with the two speeds, rocJPEG's first.
gpu::CacheEntry speeds_entry(const gpu::Context& context) {
  const std::string kernels = gpu::kernel_source("index_jpeg") + gpu::kernel_source("decode_jpeg");
  return {"jpeg-speeds-", "anycim jpeg speeds 1\n",
          concat(context.fingerprint(), gpu::RocJpegLibrary::get()->file_name(), '\n',
                 gpu::hash_of(kernels), '\n')};
}

}  // namespace

std::optional<JpegSpeeds> stored_jpeg_speeds(const gpu::Context& context) {
  std::istringstream contents(speeds_entry(context).read().value_or(""));
  JpegSpeeds speeds;
  contents >> speeds.rocjpeg >> speeds.kernels;
  return contents && speeds.rocjpeg > 0 && speeds.kernels > 0 ? std::optional(speeds)
                                                              : std::nullopt;
}

JpegSpeeds measure_and_store_jpeg_speeds(const gpu::Context& context) {
  const auto time = [&](const BatchDecoder& decoder) {
    return std::int64_t(std::ceil(time_on_known_tiles({context.ordinal()}, &decoder)));
  };
  const JpegSpeeds speeds{time(kRocJpeg), time(kJpegKernels)};
  // Processes that start together must all go by the figures of the first to finish.
  if (const auto stored = stored_jpeg_speeds(context)) return *stored;
  speeds_entry(context).write(concat(speeds.rocjpeg, ' ', speeds.kernels, '\n'));
  return speeds;
}

}  // namespace cucim
