#include "cucim/read/reader.h"

#include <unistd.h>

#include "read/batch_source.h"
#include "read/pixel_steps.h"
#include "read/thread_pool.h"
#include "support/per_process.h"
#include "support/trace.h"

namespace cucim {

std::unique_ptr<BatchSource> start_reading(ReadRequest request) {
  if (request.resampling) return read_resampled(std::move(request));
  return request.level->warp ? read_warped(std::move(request)) : read_unscaled(std::move(request));
}

Reader::Reader(ReadRequest request)
    : colour_table_(request.colour_table), workers_(request.workers), process_(getpid()) {
  const Level& level = *request.level;
  if (colour_table_ && (level.sample_type() != SampleType{} || level.channels.size() < 3)) {
    throw std::invalid_argument("only the colours of 8-bit RGB can be converted");
  }
  source_ = start_reading(std::move(request));
}

Reader::~Reader() {
  // After a fork, the threads that the source would wait for are gone.
  if (process_ != getpid()) static_cast<void>(source_.release());
}

std::optional<Batch> Reader::next_with_failures(const Poll& poll) {
  if (process_ != getpid()) {
    throw std::runtime_error(
        "this batch read was begun before the process was forked; begin it in the worker");
  }
  const TraceRange range("cucim: next batch");
  std::optional<Batch> batch = source_->next(poll);
  if (batch && colour_table_) recolour(batch->pixels, colour_table_.get(), workers_);
  return batch;
}

std::optional<Pixels> Reader::next(const Poll& poll) {
  std::optional<Batch> batch = next_with_failures(poll);
  if (!batch) return std::nullopt;
  if (!batch->failures.empty()) std::rethrow_exception(batch->failures.begin()->second);
  return std::move(batch->pixels);
}

Pixels read_region(const Level& level, Rect region, gpu::Device device) {
  ReadRequest request;
  request.level = std::make_shared<Level>(level);
  request.origins = {{region.x, region.y}};
  request.size = region.size();
  request.device = device;
  return *Reader(std::move(request)).next();
}

void stop_threads() { per_process<ThreadPool>().stop(); }

}  // namespace cucim
