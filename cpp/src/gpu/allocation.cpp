#include "gpu/allocation.h"

#include "cucim/error.h"
#include "gpu/workspace_pool.h"

namespace cucim::gpu {
namespace {

using Allocate = void* (Runtime::*)(std::size_t) const;

std::uint8_t* allocate_or_reclaim(Context& context, Allocate allocate, std::size_t bytes) {
  const auto attempt = [&] {
    return static_cast<std::uint8_t*>((context.runtime().*allocate)(bytes));
  };
  try {
    return attempt();
  } catch (const GpuOutOfMemory&) {
    release_idle_workspaces(context);
    context.results().trim();
    return attempt();
  }
}

}  // namespace

std::uint8_t* allocate_on_device(Context& context, std::size_t bytes) {
  return allocate_or_reclaim(context, &Runtime::allocate, bytes);
}

std::uint8_t* allocate_pinned(Context& context, std::size_t bytes) {
  return allocate_or_reclaim(context, &Runtime::allocate_pinned, bytes);
}

}  // namespace cucim::gpu
