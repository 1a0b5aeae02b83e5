#include "decode/jpeg/self_test.h"

#include <future>

#include "cucim/error.h"
#include "decode/jpeg/known_tiles.h"
#include "decode/worker.h"
#include "support/text.h"

namespace cucim {
namespace {

constexpr int kHardwareTolerance = 2;  // T.81 lets an inverse DCT be off by one level
constexpr int kTestedTiles = 41;       // more than any chip decodes at once, and no round number
constexpr int kTimedThreads = 4, kMostTimedTiles = 64;  // for each thread, as in a chunk of a read
constexpr double kSecondsWorthTiming = 0.05;

// One chunk of known tiles, and the memory for its pixels.
class Trial {
 public:
  Trial(const KnownTiles& tiles, std::shared_ptr<const Level> level, gpu::Device device)
      : tiles_(tiles), pixels_{nullptr, device, 1, {tiles.side, tiles.side * tiles.count}, 3, {}} {
    pixels_.allocate();
    const Point origin;
    job_ = std::make_shared<Job>(std::move(level), std::span(&origin, 1), std::vector{pixels_});
  }

  void decode(const BatchDecoder* decoder) const {
    // The CPU must not cover for the decoder under test.
    static constexpr BatchDecoder kObjector{
        DecoderId::cpu, [](const Encoding&) { return true; },
        [](TileBatch&) { throw GpuError("it refused a known tile"); }};
    std::vector<const BatchDecoder*> decoders;
    if (decoder) decoders = {decoder, &kObjector};
    (pixels_.device.is_gpu() ? make_gpu_worker(pixels_.device, decoders) : make_host_worker())
        ->take({job_, job_->planes().front(), job_->plan().tiles});
  }

  void check() const {
    for (const auto& [region, failure] : job_->failures_of(0)) std::rethrow_exception(failure);
    const Pixels got = copy_to(pixels_, {});
    const auto is_near = [](int a, int b) { return std::abs(a - b) <= kHardwareTolerance; };
    for (int square = 0; square < tiles_.square_count(); ++square) {
      const Point probe = tiles_.probe_in(square);
      const Bytes rgb(got.data.get() + probe.y * got.row_bytes() + 3 * probe.x, 3);
      if (!std::ranges::equal(tiles_.rgb_at_probe(square), rgb, is_near)) {
        throw GpuError(concat("it gave wrong pixels for a known ",
                              tiles_.colour == Colour::ycbcr ? "YCbCr" : "RGB", " tile"));
      }
    }
  }

 private:
  KnownTiles tiles_;
  Pixels pixels_;
  std::shared_ptr<Job> job_;
};

double seconds_for(const KnownTiles& tiles, std::shared_ptr<const Level> level, gpu::Device device,
                   const BatchDecoder* decoder) {
  std::vector<Trial> trials;
  for (int i = 0; i < kTimedThreads; ++i) trials.emplace_back(tiles, level, device);
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::future<void>> running;
  for (const Trial& trial : trials) {
    running.push_back(std::async(std::launch::async, &Trial::decode, &trial, decoder));
  }
  for (std::future<void>& thread : running) thread.get();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  for (const Trial& trial : trials) trial.check();
  return elapsed.count();
}

}  // namespace

void test_on_known_tiles(gpu::Device device, const BatchDecoder* decoder) {
  for (const Colour colour : {Colour::as_stored, Colour::ycbcr}) {
    const KnownTiles tiles{colour, 64, kTestedTiles};
    const Trial trial(tiles, std::make_shared<Level>(tiles.level()), device);
    trial.decode(decoder);
    trial.check();
  }
}

double time_on_known_tiles(gpu::Device device, const BatchDecoder* decoder) {
  for (KnownTiles tiles{Colour::as_stored, 256, 1};; tiles.count *= 8) {
    const auto level = std::make_shared<Level>(tiles.level());
    double seconds = seconds_for(tiles, level, device, decoder);  // compiles and allocates too
    for (int repeat = 0; repeat < 2; ++repeat) {
      seconds = std::min(seconds, seconds_for(tiles, level, device, decoder));
    }
    if (seconds >= kSecondsWorthTiming || tiles.count >= kMostTimedTiles) {
      return kTimedThreads * tiles.count / seconds;
    }
  }
}

}  // namespace cucim
