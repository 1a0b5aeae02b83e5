#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "gpu/context.h"

namespace cucim::gpu {

// Values in pinned host memory, and the place on the device that they are uploaded to.
template <class T>
struct Staged {
  std::span<T> host;
  T* device = nullptr;
};

// A stream, with the scratch memory for the work queued on it. Memory is handed out piece by
// piece and taken back all at once. One thread uses it at a time, inside the device's scope.
class Workspace {
 public:
  explicit Workspace(Context& context);
  Workspace(const Workspace&) = delete;
  ~Workspace();

  Context& context() const { return context_; }
  Stream stream() const { return stream_; }

  // Fill these before the next launch, which uploads them first.
  template <class T>
  Staged<T> stage(std::size_t count) {
    const auto [host, device] = take(staging_, count * sizeof(T));
    return {{reinterpret_cast<T*>(host), count}, reinterpret_cast<T*>(device)};
  }

  template <class T>
  T* stage_copy(const std::vector<T>& values) {
    const Staged<T> staged = stage<T>(values.size());
    std::ranges::copy(values, staged.host.begin());
    return staged.device;
  }

  template <class T>
  T* scratch(std::size_t count) {
    return reinterpret_cast<T*>(take(scratch_, count * sizeof(T)).second);
  }

  template <class... Arguments>
  void launch(const std::string& kernel, LaunchShape shape, Arguments... arguments) {
    submit([this, function = context_.kernel(kernel), shape, arguments...]() mutable {
      void* addresses[] = {&arguments...};
      context_.runtime().launch(function, shape, addresses, stream_);
    });
  }

  // Holds back the launches that `queue` makes, so that one upload comes in front of them all. A
  // GPU has few queues for copies, and a copy that waits for a kernel holds up other streams'
  // copies.
  void after_one_upload(const std::function<void()>& queue);

  void wait() const { context_.runtime().synchronize(stream_); }

  // Takes all memory back. The stream must be idle.
  void reset() noexcept;
  // Gives the driver the memory that has not been handed out since then.
  void release_unused() noexcept;

 private:
  using Launch = std::function<void()>;
  struct Block {
    std::uint8_t *host, *device;
    std::size_t capacity, used = 0, uploaded = 0;
    bool is_in_use() const { return used > 0; }
  };
  struct Arena {
    bool is_mirrored_on_host;
    std::size_t block_bytes;
    std::vector<Block> blocks;
  };

  std::pair<std::uint8_t*, std::uint8_t*> take(Arena& arena, std::size_t bytes);
  void grow(Arena& arena, std::size_t bytes);
  Block new_block(const Arena& arena, std::size_t capacity) const;
  void upload_staged();
  void submit(Launch launch);

  Context& context_;
  Stream stream_;
  Arena staging_, scratch_;
  std::optional<std::vector<Launch>> held_back_;
};

}  // namespace cucim::gpu
