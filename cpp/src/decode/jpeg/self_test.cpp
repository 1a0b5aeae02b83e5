#include "decode/jpeg/self_test.h"

#include "cucim/error.h"
#include "decode/jpeg/known_tiles.h"
#include "decode/worker.h"
#include "support/text.h"

namespace cucim {
namespace {

constexpr int kHardwareTolerance = 2;  // T.81 lets an inverse DCT be off by one level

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

}  // namespace

void test_on_known_tiles(gpu::Device device, const BatchDecoder* decoder) {
  for (const Colour colour : {Colour::as_stored, Colour::ycbcr}) {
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

}  // namespace cucim
