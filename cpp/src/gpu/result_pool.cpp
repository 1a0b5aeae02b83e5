#include "gpu/result_pool.h"

#include <algorithm>
#include <bit>

#include "cucim/geometry.h"
#include "gpu/allocation.h"
#include "gpu/context.h"

namespace cucim::gpu {
namespace {

constexpr std::size_t kMostUnusedBytes = 448 << 20, kMostUnusedBlocks = 2048;
constexpr std::size_t kBytesWorthAWait = 128 << 20, kBlocksWorthAWait = 16;

// Sixteen sizes to each doubling, so that similar requests share blocks.
std::size_t size_class(std::size_t bytes) {
  return round_up(bytes, std::max<std::size_t>(512, std::bit_floor(bytes) / 16));
}

}  // namespace

std::shared_ptr<std::uint8_t> ResultPool::allocate(std::size_t bytes) {
  bytes = size_class(bytes);
  std::uint8_t* memory = reuse(bytes);
  if (!memory) {
    const DeviceScope scope = context_.enter();
    memory = allocate_on_device(context_, bytes);
  }
  return {memory, [this, bytes](std::uint8_t* returned) { give_back(returned, bytes); }};
}

std::uint8_t* ResultPool::reuse(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  const auto oldest = std::ranges::find(unused_, bytes, &Block::bytes);
  if (oldest == unused_.end()) return nullptr;
  const bool is_busy = oldest->returned_at >= idle_before_;
  if (is_busy) {
    const std::size_t waiting = std::ranges::count(unused_, bytes, &Block::bytes);
    if (waiting < kBlocksWorthAWait && waiting * bytes < kBytesWorthAWait) return nullptr;
    const std::uint64_t now = clock_;
    lock.unlock();
    context_.wait_for_all_streams();
    lock.lock();
    idle_before_ = std::max(idle_before_, now);
  }
  const auto idle = std::ranges::find(unused_, bytes, &Block::bytes);
  if (idle == unused_.end() || idle->returned_at >= idle_before_) return nullptr;
  std::uint8_t* const memory = idle->memory;
  unused_.erase(idle);
  unused_bytes_ -= bytes;
  return memory;
}

void ResultPool::give_back(std::uint8_t* memory, std::size_t bytes) noexcept {
  if (Runtime::is_inherited()) return;
  try {
    {
      const std::lock_guard lock(mutex_);
      unused_.push_back({memory, bytes, clock_++});
      unused_bytes_ += bytes;
    }
    keep_at_most(kMostUnusedBytes);
  } catch (const std::exception&) {
    // The device has failed or the process is ending, and the memory goes with it.
  }
}

void ResultPool::keep_at_most(std::size_t bytes) {
  std::vector<std::uint8_t*> surplus;
  {
    const std::lock_guard lock(mutex_);
    while (unused_bytes_ > bytes || unused_.size() > kMostUnusedBlocks) {
      surplus.push_back(unused_.front().memory);
      unused_bytes_ -= unused_.front().bytes;
      unused_.pop_front();
    }
  }
  if (surplus.empty()) return;
  context_.wait_for_all_streams();
  const DeviceScope scope = context_.enter();
  for (std::uint8_t* memory : surplus) context_.runtime().free(memory);
}

}  // namespace cucim::gpu
