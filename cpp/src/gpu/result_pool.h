#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

namespace cucim::gpu {

class Context;

// Device memory for results, kept for reuse because drivers allocate slowly.
//
// A caller may drop a result while its own kernels, on streams that we cannot know, still use it.
// So a returned block is "busy" until the whole device has been waited for, and that wait is put
// off until it frees many blocks at once.
class ResultPool {
 public:
  explicit ResultPool(Context& context) : context_(context) {}

  std::shared_ptr<std::uint8_t> allocate(std::size_t bytes);

  // Gives every unused block back to the driver.
  void trim() { keep_at_most(0); }

 private:
  struct Block {
    std::uint8_t* memory;
    std::size_t bytes;
    std::uint64_t returned_at;  // on a clock that counts returns
  };

  std::uint8_t* reuse(std::size_t bytes);
  void give_back(std::uint8_t* memory, std::size_t bytes) noexcept;
  void keep_at_most(std::size_t bytes);

  Context& context_;
  std::mutex mutex_;
  std::deque<Block> unused_;  // oldest first
  std::size_t unused_bytes_ = 0;
  std::uint64_t clock_ = 0, idle_before_ = 0;
};

}  // namespace cucim::gpu
