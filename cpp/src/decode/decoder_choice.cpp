#include "decode/decoder_choice.h"

#include <utility>

#include "cucim/error.h"
#include "cucim/read/reader.h"
#include "decode/known_tiles.h"
#include "decode/worker.h"
#include "support/per_process.h"
#include "support/text.h"

namespace cucim {
namespace {

constexpr int kHardwareTolerance = 2;  // T.81 lets an inverse DCT be off by one level

struct Warnings {
  std::mutex mutex;
  std::vector<std::string> messages;
};

// With no decoders, the CPU is tested.
Pixels decode_known_tile(Colour colour, gpu::Device device, const BatchDecoder* decoder) {
  Pixels pixels{nullptr, device, 1, {kKnownTileSide, kKnownTileSide}, 3, {}};
  pixels.allocate();
  const Point origin;
  const auto job = std::make_shared<Job>(std::make_shared<Level>(known_tile(colour)),
                                         std::span(&origin, 1), std::vector{pixels});
  // The CPU must not cover for the decoder under test.
  static constexpr BatchDecoder kObjector{
      DecoderId::cpu, [](const Encoding&) { return true; },
      [](TileBatch&) { throw GpuError("it refused a known tile"); }};
  std::vector<const BatchDecoder*> decoders;
  if (decoder) decoders = {decoder, &kObjector};
  (device.is_gpu() ? make_gpu_worker(device, decoders) : make_host_worker())
      ->take({job, job->planes().front(), job->plan().tiles});
  for (const auto& [region, failure] : job->failures_of(0)) std::rethrow_exception(failure);
  return copy_to(pixels, {});
}

void test_decoder(gpu::Device device, const BatchDecoder* decoder) {
  for (const Colour colour : {Colour::plain, Colour::ycbcr}) {
    const Pixels pixels = decode_known_tile(colour, device, decoder);
    for (int square = 0; square < 16; ++square) {
      const int x = square % 4 * kKnownSquareSide + 8, y = square / 4 * kKnownSquareSide + 8;
      const std::uint8_t* got = pixels.data.get() + y * pixels.row_bytes() + 3 * x;
      const auto is_near = [](int a, int b) { return std::abs(a - b) <= kHardwareTolerance; };
      if (!std::ranges::equal(known_rgb(colour, square), Bytes(got, 3), is_near)) {
        throw GpuError(concat("it gave wrong pixels for a known ",
                              colour == Colour::ycbcr ? "YCbCr" : "RGB", " tile"));
      }
    }
  }
}

// Whether rocJPEG works on one device. It has been seen to decode on the first GPU whichever was
// asked for, so each is tested.
struct RocJpegVerdict {
  bool is_installed = true;
  std::string fault;
  std::once_flag warned;

  explicit RocJpegVerdict(gpu::Context& context) {
    const std::string name = concat("rocJPEG cannot be used on cuda:", context.ordinal(), ": ");
    bool has_started = false;
    try {
      has_started = is_installed = start_rocjpeg(context);
      if (is_installed) test_decoder({context.ordinal()}, &kRocJpeg);
      if (!is_installed)
        fault = name + "it needs an AMD GPU and librocjpeg.so, from ROCm's rocjpeg package";
    } catch (const GpuOutOfMemory&) {
      throw;  // says nothing of rocJPEG; the next read tests again
    } catch (const GpuError& error) {
      fault = concat(name, has_started ? "its self-test failed: " : "", error.what(),
                     has_started ? "; update ROCm, or set CUCIM_JPEG_DECODER=kernels" : "");
    }
  }
};

RocJpegVerdict& rocjpeg_on(gpu::Device device) {
  return gpu::per_device<RocJpegVerdict>(gpu::Context::of(device));
}

std::vector<const BatchDecoder*> jpeg_decoders(gpu::Device device, const std::string& wanted,
                                               bool is_cached) {
  const std::string name =
      wanted.empty() ? setting("CUCIM_JPEG_DECODER", {"auto", "rocjpeg", "kernels", "cpu"})
                     : wanted;
  if (name == "cpu") return {};
  if (name == "kernels" || (name == "auto" && is_cached)) return {&kJpegKernels};
  RocJpegVerdict& rocjpeg = rocjpeg_on(device);
  if (rocjpeg.fault.empty()) return {&kRocJpeg, &kJpegKernels};
  if (name == "rocjpeg") throw GpuError(rocjpeg.fault);
  if (rocjpeg.is_installed) {
    std::call_once(rocjpeg.warned, [&] {
      auto& [mutex, messages] = per_process<Warnings>();
      const std::lock_guard lock(mutex);
      messages.push_back(rocjpeg.fault + ". JPEG is decoded by anyCIM's own GPU kernels instead.");
    });
  }
  return {&kJpegKernels};
}

}  // namespace

std::vector<const BatchDecoder*> decoders_for(const Level& level, gpu::Device device,
                                              const std::string& jpeg_decoder, bool is_cached) {
  if (!device.is_gpu()) return {};
  std::vector<const BatchDecoder*> decoders = jpeg_decoders(device, jpeg_decoder, is_cached);
  if (setting("CUCIM_JPEG2000_DECODER", {"kernels", "cpu"}) == "kernels") {
    decoders.push_back(&kJpeg2000Kernels);
  }
  std::erase_if(decoders, [&](const BatchDecoder* decoder) {
    return std::ranges::none_of(level.planes, decoder->takes, &Plane::encoding);
  });
  return decoders;
}

void test_jpeg_decoder(const std::string& name, gpu::Device device) {
  if (name == "rocjpeg") {
    jpeg_decoders(device, name, /*is_cached=*/false);
  } else {
    test_decoder(device, name == "kernels" ? &kJpegKernels : nullptr);
  }
}

std::vector<std::string> take_warnings() {
  auto& [mutex, messages] = per_process<Warnings>();
  const std::lock_guard lock(mutex);
  return std::exchange(messages, {});
}

std::map<std::string, std::uint64_t> decoder_counts() {
  std::map<std::string, std::uint64_t> counts;
  for (std::size_t i = 0; i < kDecoderNames.size(); ++i)
    counts[kDecoderNames[i]] = tiles_decoded[i];
  return counts;
}

}  // namespace cucim
