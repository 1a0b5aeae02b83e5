#include "read/block_reading.h"

#include <utility>

namespace cucim {
namespace {

constexpr std::size_t kGpuSourceBytes = 48 << 20, kHostSourceBytes = 16 << 20;
constexpr std::size_t kMostSourcesInRead = 1 << 25;

}  // namespace

std::vector<BlockReading::Block> BlockReading::cut_regions(Size blocks, int sources_in_block) {
  blocks_ = blocks;
  sources_in_block_ = sources_in_block;
  if (std::size_t(blocks.area()) >
      kMostSourcesInRead / sources_in_block / std::max<std::size_t>(region_count_, 1)) {
    throw std::length_error("too much to resample in one read; use fewer or smaller regions");
  }
  std::vector<Block> all(region_count_ * blocks.area());
  for (std::size_t number = 0; number < all.size(); ++number) all[number] = block(number);
  return all;
}

void BlockReading::read_sources(ReadRequest request) {
  const std::size_t budget = request.device.is_gpu() ? kGpuSourceBytes : kHostSourceBytes;
  const std::size_t bytes = sources_in_block_ * request.size.area() * request.level->pixel_bytes();
  request.batch_size = sources_in_block_ * std::clamp<std::size_t>(budget / bytes, 1, 1024);
  request.prefetch = 1;
  request.buffer = nullptr;
  sources_ = start_reading(std::move(request));
}

std::optional<Batch> BlockReading::next(const Poll& poll) {
  const std::lock_guard lock(mutex_);
  if (!batch_) {
    const std::size_t first = blocks_done_ / blocks_.area();
    if (first == region_count_) return std::nullopt;
    batch_ = {destination_.batch_at(first), first, {}};
  }
  const std::size_t end = (batch_->first_region + batch_->pixels.count) * blocks_.area();
  while (blocks_done_ < end) {
    if (source_taken_ == source_.pixels.count || !source_.pixels.data) {
      if (poll && blocks_done_ > 0) poll();
      source_ = sources_->next(poll).value();
      source_taken_ = 0;
    }
    const std::size_t ready = (source_.pixels.count - source_taken_) / sources_in_block_;
    take(std::min(end - blocks_done_, ready));
  }
  return std::exchange(batch_, std::nullopt);
}

BlockReading::Block BlockReading::block(std::size_t number) const {
  const std::int64_t within = number % blocks_.area();
  return {number / blocks_.area(), within % blocks_.width, within / blocks_.width};
}

void BlockReading::take(std::size_t count) {
  const Pixels &source = source_.pixels, &target = batch_->pixels;
  std::vector<Arrival> arrivals;
  for (std::size_t i = 0; i < count; ++i) {
    const Block arrived = block(blocks_done_ + i);
    const std::size_t place = arrived.region - batch_->first_region;
    const std::size_t first = source_taken_ + i * sources_in_block_;
    if (const auto failure = source_.failures.lower_bound(first);
        failure != source_.failures.end() && failure->first < first + sources_in_block_) {
      batch_->failures.emplace(place, failure->second);
      continue;
    }
    arrivals.push_back({arrived, source.data.get() + first * source.image_bytes(),
                        target.data.get() + place * target.image_bytes()});
  }
  if (!arrivals.empty()) make(source, target, arrivals);
  blocks_done_ += count;
  source_taken_ += count * sources_in_block_;
}

}  // namespace cucim
