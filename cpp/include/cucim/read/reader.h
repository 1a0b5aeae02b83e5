#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cucim/decode/decoders.h"
#include "cucim/plan/pixels.h"

namespace cucim {

// Regions at another scale than the level's.
struct Resampling {
  // `area` is the mean of the pixels that are covered. It reads nothing beyond a region, and holds
  // all of a region's source at once.
  enum class Filter { triangle, area, nearest, lanczos };

  Exact step;                  // the level's pixels in one pixel of the result
  std::vector<Exact> origins;  // in place of the request's
  Filter filter = Filter::triangle;
};

class DeviceCache;
class HostCache;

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
  std::string jpeg_decoder;                // in place of CUCIM_JPEG_DECODER
  std::shared_ptr<DeviceCache> preloaded;  // from preload(), for the same device
  std::shared_ptr<HostCache> host_cache;   // used unless the process has one
  std::optional<Resampling> resampling;
  // On `device`: for each of the 2^24 colours, red lowest, four bytes that begin with the new one.
  std::shared_ptr<const std::uint8_t> colour_table;
};

struct Batch {
  Pixels pixels;
  std::size_t first_region = 0;
  // Why regions could not be read, by their place in the batch. Their pixels mean nothing.
  std::map<std::size_t, std::exception_ptr> failures;
};

// Called now and then during a wait, which it may interrupt by throwing.
using Poll = std::function<void()>;

class BatchSource;

// Reads regions in batches, in the order given, working ahead of the caller.
class Reader {
 public:
  explicit Reader(ReadRequest request);
  // Abandons what is still to be read.
  ~Reader();

  // The next batch, complete, so that any stream may use it; nothing after the last.
  // Throws ReadError for a batch that touches a damaged tile, and goes on with the next one.
  std::optional<Pixels> next(const Poll& poll = {});

  // The same, for a caller that can do without the regions that failed.
  std::optional<Batch> next_with_failures(const Poll& poll = {});

 private:
  std::shared_ptr<const std::uint8_t> colour_table_;
  int workers_, process_;
  std::unique_ptr<BatchSource> source_;
};

Pixels read_region(const Level& level, Rect region, gpu::Device device = {});

// Brings all of a level's tiles into GPU memory, where they stay while the result lives. Throws
// GpuOutOfMemory, and changes nothing, if they do not fit.
std::shared_ptr<DeviceCache> preload(std::shared_ptr<const Level> level, gpu::Device device,
                                     const Poll& poll = {});

// Marks the steps of reading as NVTX or ROCTX ranges. Returns whether there is a library for that.
bool set_tracing(bool is_on);

// Waits for the reading threads to fall idle. Later reads use the caller's thread alone.
void stop_threads();

}  // namespace cucim
