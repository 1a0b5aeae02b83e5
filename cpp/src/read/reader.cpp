#include "cucim/read/reader.h"

#include <unistd.h>

#include "cucim/error.h"
#include "decode/decoder_choice.h"
#include "read/crew.h"
#include "read/pace.h"
#include "read/thread_pool.h"
#include "support/per_process.h"
#include "support/text.h"

namespace cucim {
namespace {

constexpr std::chrono::milliseconds kPollInterval(50);

ReadRequest checked(ReadRequest request) {
  const auto [width, height] = request.size;
  if (std::min(width, height) <= 0 || std::max(width, height) > limits::kSide) {
    throw std::invalid_argument(concat("a region cannot be ", request.size, " pixels"));
  }
  if (request.batch_size == 0 || request.workers < 0 || request.prefetch < 0) {
    throw std::invalid_argument(
        "the batch size must be positive, and workers and prefetch not negative");
  }
  for (const auto [x, y] : request.origins) {
    if (std::min(x, y) < -limits::kCoordinate || std::max(x, y) > limits::kCoordinate) {
      throw std::invalid_argument(
          concat("the location (", x, ", ", y, ") is beyond the limit of ", limits::kCoordinate));
    }
  }
  request.batch_size = std::clamp<std::size_t>(request.origins.size(), 1, request.batch_size);
  return request;
}

// A full batch, with no memory yet.
Pixels batch_shape(const ReadRequest& request) {
  const Pixels shape{nullptr,
                     request.device,
                     std::int64_t(request.batch_size),
                     request.size,
                     int(request.level->channels.size()),
                     request.level->sample_type()};
  shape.check_limit();
  return shape;
}

std::vector<const BatchDecoder*> decoders_for(const ReadRequest& request) {
  if (!request.device.is_gpu()) return {};
  gpu::Context::of(request.device);  // so that a missing GPU is reported now
  auto decoders = choose_decoders(request.device, request.jpeg_decoder);
  std::erase_if(decoders, [&](const BatchDecoder* decoder) {
    return std::ranges::none_of(request.level->planes, decoder->takes, &Plane::encoding);
  });
  return decoders;
}

}  // namespace

class Reader::State {
 public:
  explicit State(ReadRequest request)
      : request_(checked(std::move(request))),
        shape_(batch_shape(request_)),
        decoders_(decoders_for(request_)),
        pace_(request_, !decoders_.empty()),
        crew_(
            std::make_shared<Crew>(pace_.threads, [device = request_.device, decoders = decoders_] {
              return device.is_gpu() ? make_gpu_worker(device, decoders) : make_host_worker();
            })) {
    if (request_.buffer) adopt_buffer();
  }
  ~State() { crew_->dismiss(); }

  // A lone batch waits for next(), where a small one can be read with no change of thread.
  void start() {
    if (request_.origins.size() > request_.batch_size) keep_jobs(pace_.jobs_ahead);
  }

  std::optional<Pixels> next(const std::function<void()>& poll) {
    const std::lock_guard lock(mutex_);
    keep_jobs(pace_.jobs_ahead + 1);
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
    job->check(batch);
    return job->batches()[batch];
  }

 private:
  void adopt_buffer() {
    if (request_.buffer_bytes != request_.origins.size() * shape_.image_bytes()) {
      if (request_.buffer_bytes < shape_.bytes()) {
        throw std::invalid_argument(concat("the buffer has ", request_.buffer_bytes,
                                           " bytes, and a batch needs ", shape_.bytes()));
      }
      refills_buffer_ = true;
      pace_.batches_in_job = 1;
      pace_.jobs_ahead = 0;
    }
    shape_.data = request_.buffer;
  }

  void keep_jobs(std::size_t count) {
    try {
      while (jobs_.size() < count && planned_ < request_.origins.size()) submit_job();
    } catch (const GpuOutOfMemory&) {
      if (jobs_.empty()) throw;  // otherwise there is only no room to read further ahead
    }
  }

  Pixels memory_for(std::size_t first_region, std::size_t count) const {
    if (request_.buffer) return shape_.slice(refills_buffer_ ? 0 : first_region, count);
    Pixels batch = shape_;
    batch.count = count;
    batch.allocate();
    return batch;
  }

  void submit_job() {
    const std::size_t end =
        std::min(request_.origins.size(), planned_ + pace_.batches_in_job * request_.batch_size);
    std::vector<Pixels> batches;
    for (std::size_t first = planned_; first < end; first += request_.batch_size) {
      batches.push_back(memory_for(first, std::min(request_.batch_size, end - first)));
    }
    // The caller's own kernels may still be using its buffer.
    if (request_.buffer && request_.device.is_gpu() && (refills_buffer_ || planned_ == 0)) {
      gpu::Context::of(request_.device).wait_for_all_streams();
    }
    const auto origins = std::span(request_.origins).subspan(planned_, end - planned_);
    const auto job = std::make_shared<Job>(request_.level, origins, std::move(batches));
    const bool is_last = end == request_.origins.size() || refills_buffer_;
    crew_->submit(job, pace_.tiles_in_chunk(job->plan().tiles.size(), is_last),
                  is_last && jobs_.empty());
    jobs_.push_back(job);
    planned_ = end;
  }

  const ReadRequest request_;
  Pixels shape_;
  const std::vector<const BatchDecoder*> decoders_;
  Pace pace_;
  const std::shared_ptr<Crew> crew_;
  bool refills_buffer_ = false;

  std::mutex mutex_;
  std::deque<std::shared_ptr<Job>> jobs_;
  std::size_t planned_ = 0;        // regions
  std::size_t batches_taken_ = 0;  // from the first job
};

Reader::Reader(ReadRequest request)
    : state_(std::make_unique<State>(std::move(request))), process_(getpid()) {
  state_->start();
}

Reader::~Reader() {
  // After a fork, the threads that the state would wait for are gone.
  if (process_ != getpid()) static_cast<void>(state_.release());
}

std::optional<Pixels> Reader::next(const std::function<void()>& poll) {
  if (process_ != getpid()) {
    throw std::runtime_error(
        "this batch read was begun before the process was forked; begin it in the worker");
  }
  return state_->next(poll);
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
