// Regions at the level's own scale: cuts a request into jobs, and keeps the threads busy with them.

#include <utility>

#include "cucim/error.h"
#include "decode/decoder_table.h"
#include "read/batch_source.h"
#include "read/chunk_queue.h"
#include "read/prefetch.h"
#include "read/thread_pool.h"
#include "read/work_sizes.h"
#include "support/text.h"
#include "support/trace.h"

namespace cucim {
namespace {

constexpr std::chrono::milliseconds kPollInterval(50);

void check_origins(const std::vector<Point>& origins) {
  for (const auto [x, y] : origins) {
    if (std::min(x, y) < -limits::kCoordinate || std::max(x, y) > limits::kCoordinate) {
      throw std::invalid_argument(
          concat("the location (", x, ", ", y, ") is beyond the limit of ", limits::kCoordinate));
    }
  }
}

Caches caches_of(const ReadRequest& request) {
  if (!request.preloaded) {
    Caches caches = caches_for(request.device);
    if (!caches.host) caches.host = request.host_cache;
    return caches;
  }
  if (request.preloaded->device().ordinal != request.device.ordinal) {
    throw std::invalid_argument("the tiles were preloaded on another device");
  }
  return {nullptr, request.preloaded};
}

// As if the regions lay at random places.
std::size_t expected_tiles(const ReadRequest& request) {
  const Level& level = *request.level;
  const double across = 1 + double(request.size.width - 1) / level.grid.tile.width;
  const double down = 1 + double(request.size.height - 1) / level.grid.tile.height;
  const double in_plane =
      std::min<double>(request.origins.size() * across * down, level.grid.count());
  return std::size_t(in_plane * std::min(level.planes.size(), level.channels.size()));
}

class UnscaledReading final : public BatchSource {
 public:
  explicit UnscaledReading(ReadRequest request)
      : request_(std::move(request)),
        destination_(request_, request_.origins.size()),
        caches_(caches_of(request_)),
        decoders_(decoders_for(
            *request_.level, request_.device,
            {request_.origins, expected_tiles(request_),
             request_.workers ? std::min(request_.workers, usable_cpus()) : usable_cpus(),
             bool(caches_.device)},
            request_.jpeg_decoder)),
        prefetch_(request_.level),
        sizes_(request_, destination_, decoders_, prefetch_.is_needed()),
        queue_(std::make_shared<ChunkQueue>(
            sizes_.threads, [device = request_.device, decoders = decoders_] {
              return device.is_gpu() ? make_gpu_worker(device, decoders) : make_host_worker();
            })) {}
  ~UnscaledReading() override {
    prefetch_.abandon();
    queue_->cancel();
  }

  // A lone batch waits for next(), where a small one can be read with no change of thread.
  void start() {
    if (request_.origins.size() > destination_.batch_size()) keep_jobs(sizes_.jobs_ahead);
  }

  std::optional<Batch> next(const Poll& poll) override {
    const std::lock_guard lock(mutex_);
    keep_jobs(sizes_.jobs_ahead + 1);
    if (jobs_.empty()) return std::nullopt;
    const std::shared_ptr<Job> job = jobs_.front();
    while (!job->wait(kPollInterval)) {
      if (poll) poll();
    }
    const std::size_t batch = batches_taken_++;
    if (batches_taken_ == job->batches().size()) {
      jobs_.pop_front();
      batches_taken_ = 0;
    }
    const Pixels& pixels = job->batches()[batch];
    return Batch{pixels, std::exchange(delivered_, delivered_ + pixels.count),
                 job->failures_of(batch)};
  }

 private:
  void keep_jobs(std::size_t count) {
    try {
      while (jobs_.size() < count && planned_ < request_.origins.size()) submit_job();
    } catch (const GpuOutOfMemory&) {
      if (jobs_.empty()) throw;  // otherwise there is only no room to read further ahead
    }
  }

  void submit_job() {
    const TraceRange range("cucim: plan");
    const std::size_t batch_size = destination_.batch_size();
    const std::size_t end =
        std::min(request_.origins.size(), planned_ + sizes_.batches_in_job * batch_size);
    std::vector<Pixels> batches;
    for (std::size_t first = planned_; first < end; first += batch_size)
      batches.push_back(destination_.batch_at(first));
    const auto origins = std::span(request_.origins).subspan(planned_, end - planned_);
    const auto job = std::make_shared<Job>(prefetch_.level(), origins, std::move(batches), caches_);
    const bool is_last = end == request_.origins.size() || destination_.is_refilled();
    const std::size_t tiles_in_chunk = sizes_.tiles_in_chunk(*job, is_last);
    prefetch_.expect(*job, tiles_in_chunk);
    // The caller never waits for a server itself, so that it can be interrupted.
    const bool may_caller_work = is_last && jobs_.empty() && !prefetch_.is_needed();
    queue_->submit(job, tiles_in_chunk, may_caller_work ? sizes_.most_chunks_for_caller : 0);
    jobs_.push_back(job);
    planned_ = end;
  }

  const ReadRequest request_;
  const Destination destination_;
  const Caches caches_;
  const std::vector<const BatchDecoder*> decoders_;
  const Prefetch prefetch_;
  const WorkSizes sizes_;
  const std::shared_ptr<ChunkQueue> queue_;

  std::mutex mutex_;
  std::deque<std::shared_ptr<Job>> jobs_;
  std::size_t planned_ = 0, delivered_ = 0;  // regions
  std::size_t batches_taken_ = 0;            // from the first job
};

}  // namespace

std::unique_ptr<BatchSource> read_unscaled(ReadRequest request) {
  check_origins(request.origins);
  const Placement* const placement = request.level->grid.placement.get();
  if (placement && placement->is_blended()) return read_blended(std::move(request));
  auto reading = std::make_unique<UnscaledReading>(std::move(request));
  reading->start();
  return reading;
}

}  // namespace cucim
