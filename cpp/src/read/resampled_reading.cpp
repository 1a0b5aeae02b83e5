// Regions at another scale. Each is cut into blocks whose source is of a bounded size; the sources
// are read like any regions, and resampled into their places as they arrive.

#include <bit>
#include <mutex>
#include <utility>

#include "cucim/limits.h"
#include "read/batch_source.h"
#include "read/pixel_steps.h"
#include "support/text.h"

namespace cucim {
namespace {

constexpr double kSmallestStep = 1.0 / 1024, kLargestStep = 1024;
constexpr double kSourceSide = 1536;
constexpr std::size_t kGpuSourceBytes = 48 << 20, kHostSourceBytes = 16 << 20;

// In source pixels, from the centre of a pixel of the result.
double reach_of(abi::Filter filter, double step) {
  if (filter == abi::Filter::area) return (step + 1) / 2;
  if (filter == abi::Filter::nearest) return 1;
  return std::max(step, 1.0) * (filter == abi::Filter::lanczos ? 3 : 1);
}

// How one axis of a region is cut.
class Cut {
 public:
  Cut(std::int64_t length, double step, std::int64_t image_length, Resampling::Filter filter)
      : length_(length),
        image_length_(image_length),
        filter_(abi::Filter(filter)),
        step_(step),
        reach_(reach_of(filter_, step)) {
    if (!(step >= kSmallestStep && step <= kLargestStep)) {
      throw std::invalid_argument(concat("pixels cannot be resampled by ", step,
                                         "; the limits are 1/", kLargestStep, " and ",
                                         kLargestStep));
    }
    const auto most_pixels = std::int64_t(std::ceil(kSourceSide / std::max(step, 1.0)));
    blocks_ = is_area() ? 1 : divide_up(length, most_pixels);
    block_length_ = divide_up(length, blocks_);
    blocks_ = divide_up(length, block_length_);
  }

  std::int64_t blocks() const { return blocks_; }
  std::int64_t start_of(std::int64_t block) const { return block * block_length_; }

  // From the centre of the first pixel to that of the last, the filter's reach, and rounding.
  std::int64_t source_length() const {
    if (is_area()) return std::max<std::int64_t>(1, std::llround(length_ * step_));
    return std::int64_t((block_length_ - 1) * step_ + 2 * reach_) + 3;
  }

  std::int64_t source_start(double origin, std::int64_t block) const {
    const double first = is_area() ? origin : origin + (start_of(block) + 0.5) * step_ - reach_;
    if (!(std::abs(first) < limits::kCoordinate))
      throw std::invalid_argument("a location is too far away");
    return std::int64_t(std::floor(first));
  }

  abi::ResampleAxis axis(double origin, std::int64_t block) const {
    const std::int64_t first = source_start(origin, block);
    const auto fixed = [](double pixels) { return std::llround(pixels * abi::kWholePixel); };
    const auto in_source = [&](std::int64_t at) {
      return int(std::clamp<std::int64_t>(at - first, 0, source_length()));
    };
    return {fixed(origin - first + start_of(block) * step_),
            fixed(step_),
            fixed(reach_),
            (std::int64_t{1} << 60) / fixed(reach_),
            in_source(0),
            in_source(image_length_),
            int(std::min(block_length_, length_ - start_of(block))),
            int(std::bit_width(std::uint64_t(fixed(reach_)))) - abi::kWeightBits,
            filter_};
  }

 private:
  bool is_area() const { return filter_ == abi::Filter::area; }

  std::int64_t length_, image_length_, blocks_, block_length_;
  abi::Filter filter_;
  double step_, reach_;
};

class ResampledReading final : public BatchSource {
 public:
  explicit ResampledReading(ReadRequest request)
      : origins_(std::move(request.resampling->origins)),
        destination_(request, origins_.size()),
        across_(request.size.width, request.resampling->step.x, request.level->size().width,
                request.resampling->filter),
        down_(request.size.height, request.resampling->step.y, request.level->size().height,
              request.resampling->filter),
        fill_(request.level->fill),
        workers_(request.workers) {
    if (request.resampling->filter != Resampling::Filter::nearest)
      check_resamplable(request.level->sample_type());
    sources_ = read_unscaled(request_for_sources(std::move(request)));
  }

  std::optional<Batch> next(const Poll& poll) override {
    const std::lock_guard lock(mutex_);
    if (!batch_) {
      const std::size_t first = blocks_done_ / blocks_in_region();
      if (first == origins_.size()) return std::nullopt;
      batch_ = {destination_.batch_at(first), first, {}};
    }
    const std::size_t end = (batch_->first_region + batch_->pixels.count) * blocks_in_region();
    while (blocks_done_ < end) {
      if (source_taken_ == source_.pixels.count || !source_.pixels.data) {
        if (poll && blocks_done_ > 0) poll();
        source_ = sources_->next(poll).value();
        source_taken_ = 0;
      }
      resample_blocks(
          std::min<std::size_t>(end - blocks_done_, source_.pixels.count - source_taken_));
    }
    return std::exchange(batch_, std::nullopt);
  }

 private:
  struct Block {
    std::size_t region;
    std::int64_t column, row;
  };

  std::size_t blocks_in_region() const { return across_.blocks() * down_.blocks(); }

  Block block(std::size_t number) const {
    const std::int64_t within = number % blocks_in_region();
    return {number / blocks_in_region(), within % across_.blocks(), within / across_.blocks()};
  }

  ReadRequest request_for_sources(ReadRequest request) const {
    constexpr std::size_t kMostBlocks = 1 << 25;
    if (blocks_in_region() > kMostBlocks / std::max<std::size_t>(origins_.size(), 1)) {
      throw std::length_error("too much to resample in one read; use fewer or smaller regions");
    }
    request.origins.resize(origins_.size() * blocks_in_region());
    for (std::size_t number = 0; number < request.origins.size(); ++number) {
      const auto [region, column, row] = block(number);
      request.origins[number] = {across_.source_start(origins_[region].x, column),
                                 down_.source_start(origins_[region].y, row)};
    }
    request.size = {across_.source_length(), down_.source_length()};
    const std::size_t budget = request.device.is_gpu() ? kGpuSourceBytes : kHostSourceBytes;
    request.batch_size = std::clamp<std::size_t>(
        budget / (request.size.area() * request.level->pixel_bytes()), 1, 1024);
    request.prefetch = 1;
    request.buffer = nullptr;
    return request;
  }

  void resample_blocks(std::size_t count) {
    const Pixels &source = source_.pixels, &target = batch_->pixels;
    const std::size_t pixel_bytes = target.channels * target.type.bytes;
    std::vector<abi::ResampleBlock> blocks;
    for (std::size_t i = 0; i < count; ++i) {
      const auto [region, column, row] = block(blocks_done_ + i);
      const std::size_t place = region - batch_->first_region;
      if (const auto failure = source_.failures.find(source_taken_ + i);
          failure != source_.failures.end()) {
        batch_->failures.emplace(place, failure->second);
        continue;
      }
      blocks.push_back(
          {source.data.get() + (source_taken_ + i) * source.image_bytes(),
           target.data.get() + place * target.image_bytes() +
               down_.start_of(row) * target.row_bytes() + across_.start_of(column) * pixel_bytes,
           across_.axis(origins_[region].x, column), down_.axis(origins_[region].y, row)});
    }
    resample(source, target, blocks, fill_, workers_);
    blocks_done_ += count;
    source_taken_ += count;
  }

  const std::vector<Resampling::Exact> origins_;
  const Destination destination_;
  const Cut across_, down_;
  const std::uint8_t fill_;
  const int workers_;
  std::unique_ptr<BatchSource> sources_;

  // Kept between calls, so that one that was interrupted loses nothing.
  std::mutex mutex_;
  std::optional<Batch> batch_;
  Batch source_;
  std::size_t blocks_done_ = 0;
  std::int64_t source_taken_ = 0;
};

}  // namespace

std::unique_ptr<BatchSource> read_resampled(ReadRequest request) {
  return std::make_unique<ResampledReading>(std::move(request));
}

}  // namespace cucim
