#include <cstring>
#include <vector>

#include "encode/encode.h"
#include "gpu/workspace_pool.h"

namespace cucim {

void halve(const Pixels& source, const Pixels& target, std::int64_t top) {
  constexpr unsigned kThreads = 256;
  constexpr std::int64_t kMostBlocksDown = 1024;
  if (!source.device.is_gpu() || source.device.ordinal != target.device.ordinal ||
      source.type != SampleType{} || target.type != SampleType{} ||
      source.channels != target.channels || target.size.width > divide_up(source.size.width, 2) ||
      top < 0) {
    throw std::invalid_argument("these pixels cannot be halved into those");
  }
  const std::int64_t rows = std::min(divide_up(source.size.height, 2), target.size.height - top);
  if (rows <= 0) return;
  gpu::Context& context = gpu::Context::of(source.device);
  const gpu::DeviceScope scope = context.enter();
  const gpu::WorkspaceLoan workspace = gpu::borrow_workspace(context);
  const gpu::LaunchShape shape{unsigned(divide_up(target.size.width, kThreads)),
                               unsigned(std::min(rows, kMostBlocksDown)), kThreads, 1};
  workspace->launch("halve", shape, source.data.get(), source.size.width, source.size.height,
                    target.data.get() + top * target.row_bytes(), target.size.width, rows,
                    source.channels);
  workspace->wait();
}

void halve_row(const std::uint8_t* upper, const std::uint8_t* lower, int channels,
               MutableBytes target) {
  // A mean at every pixel makes a loop that compilers vectorise. Every other pixel is then kept.
  thread_local std::vector<std::uint8_t> scratch;
  const std::size_t step = channels, count = 2 * target.size() - step;
  scratch.resize(count);
  std::uint8_t* const means = scratch.data();
  for (std::size_t i = 0; i < count; ++i) {
    means[i] = std::uint8_t((upper[i] + upper[i + step] + lower[i] + lower[i + step] + 2) >> 2);
  }
  const auto keep = [&](auto bytes) {
    for (std::size_t i = 0; i < target.size(); i += bytes)
      std::memcpy(&target[i], means + 2 * i, bytes);
  };
  if (step == 1) return keep(std::integral_constant<std::size_t, 1>());
  if (step == 3) return keep(std::integral_constant<std::size_t, 3>());
  keep(step);
}

}  // namespace cucim
