#pragma once

#include "cucim/read/reader.h"

namespace cucim {

// What stands behind a Reader. Any thread may call next().
class BatchSource {
 public:
  virtual ~BatchSource() = default;
  virtual std::optional<Batch> next(const Poll& poll) = 0;
};

// Chooses among those below.
std::unique_ptr<BatchSource> start_reading(ReadRequest request);

std::unique_ptr<BatchSource> read_warped(ReadRequest request);
std::unique_ptr<BatchSource> read_unscaled(ReadRequest request);
std::unique_ptr<BatchSource> read_blended(ReadRequest request);
std::unique_ptr<BatchSource> read_resampled(ReadRequest request);

// Where the batches of a request go: into fresh memory, or into the caller's buffer.
class Destination {
 public:
  // Throws unless `region_count` regions can be read as `request` says.
  Destination(const ReadRequest& request, std::size_t region_count);

  std::size_t batch_size() const { return shape_.count; }
  // If so, a batch may be begun only once the caller has asked for it.
  bool is_refilled() const { return is_refilled_; }

  // The batch that starts at that region, ready to be written.
  Pixels batch_at(std::size_t first_region) const;

 private:
  Pixels shape_;
  std::size_t region_count_;
  bool is_refilled_ = false;
};

}  // namespace cucim
