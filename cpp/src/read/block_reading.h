#pragma once

#include <mutex>
#include <span>

#include "read/batch_source.h"

namespace cucim {

// How one axis of a region is cut into blocks of about equal length.
class Blocks {
 public:
  Blocks(std::int64_t length, std::int64_t longest)
      : length_(length), step_(divide_up(length, divide_up(length, longest))) {}

  std::int64_t count() const { return divide_up(length_, step_); }
  std::int64_t start_of(std::int64_t block) const { return block * step_; }
  std::int64_t length_of(std::int64_t block) const {
    return std::min(step_, length_ - start_of(block));
  }

 private:
  std::int64_t length_, step_;
};

// Regions that are computed from other pixels. Each is cut into blocks whose source is of a bounded
// size; the sources are read like any regions, and the blocks are made as they arrive.
class BlockReading : public BatchSource {
 public:
  std::optional<Batch> next(const Poll& poll) final;

 protected:
  struct Block {
    std::size_t region;
    std::int64_t column, row;
  };

  struct Arrival {
    Block block;
    const std::uint8_t* source;  // the first of its sources, which follow each other
    std::uint8_t* region;        // its first pixel, in the result
  };

  BlockReading(const ReadRequest& request, std::size_t region_count)
      : destination_(request, region_count), region_count_(region_count) {}

  // Every block, in order, where a region has so many. Throws std::length_error for too many.
  std::vector<Block> cut_regions(Size blocks, int sources_in_block = 1);

  // `request` has a region for each of their sources. Its batches and its buffer are chosen here.
  void read_sources(ReadRequest request);

  virtual void make(const Pixels& source, const Pixels& target,
                    std::span<const Arrival> blocks) = 0;

 private:
  Block block(std::size_t number) const;
  void take(std::size_t count);

  const Destination destination_;
  const std::size_t region_count_;
  Size blocks_;
  int sources_in_block_ = 1;
  std::unique_ptr<BatchSource> sources_;

  // Kept between calls, so that one that was interrupted loses nothing.
  std::mutex mutex_;
  std::optional<Batch> batch_;
  Batch source_;
  std::size_t blocks_done_ = 0;
  std::int64_t source_taken_ = 0;
};

}  // namespace cucim
