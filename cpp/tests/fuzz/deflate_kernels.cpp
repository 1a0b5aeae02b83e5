// A checksum would hide what the kernel makes of a changed stream, so this also runs the kernel
// alone: whatever it accepts, libdeflate must accept, with the same bytes.

#include <libdeflate.h>

#include "gpu/kernel_abi.h"
#include "gpu/workspace_pool.h"
#include "lossless.h"

using namespace cucim;

static void compare_without_wrapper(Bytes stream) {
  gpu::Context& context = gpu::Context::of({0});
  const gpu::DeviceScope scope = context.enter();
  const gpu::WorkspaceLoan workspace = gpu::borrow_workspace(context);
  const auto piece = workspace->stage<abi::Piece>(1);
  std::uint8_t refusal = 0;
  piece.host[0] = {};
  piece.host[0].source = workspace->stage_copy(std::vector(stream.begin(), stream.end()));
  piece.host[0].source_bytes = abi::u32(stream.size());
  piece.host[0].target = workspace->scratch<std::uint8_t>(kMostFuzzedBytes);
  piece.host[0].most_bytes = kMostFuzzedBytes;
  piece.host[0].host_refusal = &refusal;
  workspace->launch("expand_deflate", {1, 1, abi::kDeflateThreads, 1}, piece.device);
  workspace->wait();
  if (refusal) return;

  // The emulated GPU's memory is the host's.
  const Bytes expanded(piece.device->target, piece.device->size);
  static libdeflate_decompressor* const decoder = libdeflate_alloc_decompressor();
  std::vector<std::uint8_t> expected(expanded.size());
  if (libdeflate_deflate_decompress(decoder, stream.data(), stream.size(), expected.data(),
                                    expected.size(), nullptr) != LIBDEFLATE_SUCCESS ||
      !std::ranges::equal(expanded, expected)) {
    std::abort();
  }
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Bytes stream(data, size);
  const bool is_gzip = size > 0 && data[0] == 0x1F;
  compare_devices(is_gzip ? Compression::gzip : Compression::deflate, stream);
  if (!is_gzip && size > 6) compare_without_wrapper(stream.subspan(2, size - 6));
  return 0;
}
