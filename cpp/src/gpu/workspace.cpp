#include "gpu/workspace.h"

#include <algorithm>
#include <utility>

#include "cucim/error.h"
#include "cucim/geometry.h"
#include "gpu/allocation.h"

namespace cucim::gpu {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kStagingBlockBytes = 4 << 20, kScratchBlockBytes = 6 << 20;
constexpr std::size_t kMostKeptBytes = 80 << 20;  // more is for one huge tile

}  // namespace

Workspace::Workspace(Context& context)
    : context_(context),
      stream_(context.runtime().create_stream()),
      staging_{true, kStagingBlockBytes, {}},
      scratch_{false, kScratchBlockBytes, {}} {}

Workspace::~Workspace() {
  reset();
  release_unused();
  context_.runtime().destroy(stream_);
}

std::pair<std::uint8_t*, std::uint8_t*> Workspace::take(Arena& arena, std::size_t bytes) {
  bytes = round_up(bytes, kAlignment);
  const auto has_room = [&](const Block& block) { return block.capacity - block.used >= bytes; };
  if (std::ranges::none_of(arena.blocks, has_room)) grow(arena, bytes);
  Block& block = *std::ranges::find_if(arena.blocks, has_room);
  const std::size_t at = std::exchange(block.used, block.used + bytes);
  return {block.host ? block.host + at : nullptr, block.device + at};
}

// Earlier pieces are in use, so an arena grows by a further block.
void Workspace::grow(Arena& arena, std::size_t bytes) {
  const std::size_t capacity = std::max(bytes, arena.block_bytes);
  try {
    arena.blocks.push_back(new_block(arena, capacity));
  } catch (const GpuOutOfMemory&) {
    release_unused();
    arena.blocks.push_back(new_block(arena, capacity));
  }
}

Workspace::Block Workspace::new_block(const Arena& arena, std::size_t capacity) const {
  Block block{nullptr, allocate_on_device(context_, capacity), capacity};
  try {
    if (arena.is_mirrored_on_host) block.host = allocate_pinned(context_, capacity);
  } catch (const GpuError&) {
    context_.runtime().free(block.device);
    throw;
  }
  return block;
}

void Workspace::upload_staged() {
  for (Block& block : staging_.blocks) {
    if (block.uploaded == block.used) continue;
    context_.runtime().upload(block.device + block.uploaded, block.host + block.uploaded,
                              block.used - block.uploaded, stream_);
    block.uploaded = block.used;
  }
}

void Workspace::submit(Launch launch) {
  if (held_back_) return held_back_->push_back(std::move(launch));
  upload_staged();
  launch();
}

void Workspace::after_one_upload(const std::function<void()>& queue) {
  held_back_.emplace();
  queue();
  const auto launches = std::exchange(held_back_, std::nullopt);
  upload_staged();
  for (const Launch& launch : *launches) launch();
}

void Workspace::reset() noexcept {
  held_back_.reset();
  std::size_t capacity = 0;
  for (Arena* arena : {&staging_, &scratch_}) {
    for (Block& block : arena->blocks) {
      block.used = block.uploaded = 0;
      capacity += block.capacity;
    }
  }
  if (capacity > kMostKeptBytes) release_unused();
}

void Workspace::release_unused() noexcept {
  for (Arena* arena : {&staging_, &scratch_}) {
    const auto unused = std::ranges::partition(arena->blocks, &Block::is_in_use);
    for (const Block& block : unused) {
      context_.runtime().free(block.device);
      if (block.host) context_.runtime().free_pinned(block.host);
    }
    arena->blocks.erase(unused.begin(), unused.end());
  }
}

}  // namespace cucim::gpu
