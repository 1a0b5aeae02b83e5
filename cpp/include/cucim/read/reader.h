#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cucim/read/pixels.h"

namespace cucim {

struct ReadRequest {
  std::shared_ptr<const Level> level;
  std::vector<Point> origins;  // in the level's own pixels; they may lie outside it
  Size size;
  gpu::Device device;
  std::size_t batch_size = 1;
  int workers = 0;   // threads; zero takes as many as the work and the machine allow
  int prefetch = 2;  // batches that are read ahead, at least
  // The caller's memory on `device`, for all the regions or for one batch at a time.
  std::shared_ptr<std::uint8_t> buffer;
  std::size_t buffer_bytes = 0;
  std::string jpeg_decoder;  // in place of CUCIM_JPEG_DECODER
};

// Reads regions in batches, in the order given, working ahead of the caller.
class Reader {
 public:
  explicit Reader(ReadRequest request);
  // Abandons what is still to be read.
  ~Reader();

  // The next batch, complete, so that any stream may use it; nothing after the last.
  // Throws ReadError for a batch that touches a damaged tile, and goes on with the next one.
  // `poll` is called now and then while waiting, and may throw to interrupt the wait.
  std::optional<Pixels> next(const std::function<void()>& poll = {});

 private:
  class State;
  std::unique_ptr<State> state_;
  int process_;
};

Pixels read_region(const Level& level, Rect region, gpu::Device device = {});

// How many tiles each decoder has served in this process.
std::map<std::string, std::uint64_t> decoder_counts();

// What has gone wrong, and been worked around, since the last call.
std::vector<std::string> take_warnings();

// Throws GpuError unless the decoder ("rocjpeg", "kernels" or "cpu") gets known tiles right.
void test_jpeg_decoder(const std::string& name, gpu::Device device);

// Waits for the reading threads to fall idle. Later reads use the caller's thread alone.
void stop_threads();

}  // namespace cucim
