#include "cucim/limits.h"
#include "gpu/context.h"
#include "read/batch_source.h"
#include "support/text.h"

namespace cucim {

Destination::Destination(const ReadRequest& request, std::size_t region_count)
    : shape_{request.buffer,
             request.device,
             1,
             request.size,
             int(request.level->channels.size()),
             request.level->sample_type()},
      region_count_(region_count) {
  const auto [width, height] = request.size;
  if (std::min(width, height) <= 0 || std::max(width, height) > limits::kSide) {
    throw std::invalid_argument(concat("a region cannot be ", request.size, " pixels"));
  }
  if (request.batch_size == 0 || request.workers < 0 || request.prefetch < 0) {
    throw std::invalid_argument(
        "the batch size must be positive, and workers and prefetch not negative");
  }
  shape_.count = std::clamp<std::size_t>(region_count, 1, request.batch_size);
  shape_.check_limit();
  if (!request.buffer || request.buffer_bytes == region_count * shape_.image_bytes()) return;
  if (request.buffer_bytes < shape_.bytes()) {
    throw std::invalid_argument(concat("the buffer has ", request.buffer_bytes,
                                       " bytes, and a batch needs ", shape_.bytes()));
  }
  is_refilled_ = true;
}

Pixels Destination::batch_at(std::size_t first_region) const {
  const std::size_t count = std::min(batch_size(), region_count_ - first_region);
  if (!shape_.data) {
    Pixels batch = shape_;
    batch.count = count;
    batch.allocate();
    return batch;
  }
  // The caller's own kernels may still be using its buffer.
  if (shape_.device.is_gpu() && (is_refilled_ || first_region == 0)) {
    gpu::Context::of(shape_.device).wait_for_all_streams();
  }
  return shape_.slice(is_refilled_ ? 0 : first_region, count);
}

}  // namespace cucim
