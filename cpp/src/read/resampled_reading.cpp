// Regions at another scale.

#include <bit>

#include "cucim/limits.h"
#include "read/block_reading.h"
#include "read/pixel_steps.h"
#include "support/text.h"

namespace cucim {
namespace {

constexpr double kSmallestStep = 1.0 / 1024, kLargestStep = 1024;
constexpr double kSourceSide = 1536;

// In source pixels, from the centre of a pixel of the result.
double reach_of(abi::Filter filter, double step) {
  if (filter == abi::Filter::area) return (step + 1) / 2;
  if (filter == abi::Filter::nearest) return 1;
  return std::max(step, 1.0) * (filter == abi::Filter::lanczos ? 3 : 1);
}

std::int64_t longest_block(std::int64_t length, double step, Resampling::Filter filter) {
  if (!(step >= kSmallestStep && step <= kLargestStep)) {
    throw std::invalid_argument(concat("pixels cannot be resampled by ", step,
                                       "; the limits are 1/", kLargestStep, " and ", kLargestStep));
  }
  if (abi::Filter(filter) == abi::Filter::area) return length;
  return std::int64_t(std::ceil(kSourceSide / std::max(step, 1.0)));
}

// The blocks along one axis of a region, with their sources.
class Cut : public Blocks {
 public:
  Cut(std::int64_t length, double step, std::int64_t image_length, Resampling::Filter filter)
      : Blocks(length, longest_block(length, step, filter)),
        image_length_(image_length),
        filter_(abi::Filter(filter)),
        step_(step),
        reach_(reach_of(filter_, step)) {}

  // From the centre of the first pixel to that of the last, the filter's reach, and rounding.
  std::int64_t source_length() const {
    if (is_area()) return std::max<std::int64_t>(1, std::llround(length_of(0) * step_));
    return std::int64_t((length_of(0) - 1) * step_ + 2 * reach_) + 3;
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
            int(length_of(block)),
            int(std::bit_width(std::uint64_t(fixed(reach_)))) - abi::kWeightBits,
            filter_};
  }

 private:
  bool is_area() const { return filter_ == abi::Filter::area; }

  std::int64_t image_length_;
  abi::Filter filter_;
  double step_, reach_;
};

class ResampledReading final : public BlockReading {
 public:
  explicit ResampledReading(ReadRequest request)
      : BlockReading(request, request.resampling->origins.size()),
        origins_(std::move(request.resampling->origins)),
        across_(request.size.width, request.resampling->step.x, request.level->size().width,
                request.resampling->filter),
        down_(request.size.height, request.resampling->step.y, request.level->size().height,
              request.resampling->filter),
        fill_(request.level->fill),
        workers_(request.workers) {
    if (request.resampling->filter != Resampling::Filter::nearest)
      check_resamplable(request.level->sample_type());
    request.resampling.reset();
    request.origins.clear();
    for (const auto& [region, column, row] : cut_regions({across_.count(), down_.count()})) {
      request.origins.push_back({across_.source_start(origins_[region].x, column),
                                 down_.source_start(origins_[region].y, row)});
    }
    request.size = {across_.source_length(), down_.source_length()};
    read_sources(std::move(request));
  }

 private:
  void make(const Pixels& source, const Pixels& target,
            std::span<const Arrival> arrivals) override {
    const std::size_t pixel_bytes = target.channels * target.type.bytes;
    std::vector<abi::ResampleBlock> blocks;
    for (const auto& [block, pixels, region] : arrivals) {
      const Exact origin = origins_[block.region];
      blocks.push_back({pixels,
                        region + down_.start_of(block.row) * target.row_bytes() +
                            across_.start_of(block.column) * pixel_bytes,
                        across_.axis(origin.x, block.column), down_.axis(origin.y, block.row)});
    }
    resample(source, target, blocks, fill_, workers_);
  }

  const std::vector<Exact> origins_;
  const Cut across_, down_;
  const std::uint8_t fill_;
  const int workers_;
};

}  // namespace

std::unique_ptr<BatchSource> read_resampled(ReadRequest request) {
  return std::make_unique<ResampledReading>(std::move(request));
}

}  // namespace cucim
