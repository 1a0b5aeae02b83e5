#include "cucim/plan/pixels.h"

#include <sys/mman.h>

#include <cstring>

#include "cucim/limits.h"
#include "gpu/workspace_pool.h"
#include "support/text.h"

namespace cucim {
namespace {

std::shared_ptr<std::uint8_t> allocate_on_host(std::size_t bytes) {
  // Faulting in small pages would take longer than decoding into them.
  constexpr std::size_t kHugePage = 2 << 20;
  const bool is_large = bytes >= 2 * kHugePage;
  // Aligned by hand, because glibc seldom reuses what posix_memalign gave, and the heap grows.
  const std::size_t alignment = is_large ? kHugePage : 64;
  std::size_t room = bytes + alignment;
  const std::shared_ptr<std::uint8_t[]> block(new std::uint8_t[room]);
  void* memory = block.get();
  std::align(alignment, bytes, memory, room);
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
  return {block, static_cast<std::uint8_t*>(memory)};
}

// Copies between the host and a device, through pinned memory of a bounded size.
void transfer(gpu::Device device, std::uint8_t* to, const std::uint8_t* from, std::size_t bytes,
              bool is_upload) {
  constexpr std::size_t kPieceBytes = 4 << 20;
  gpu::Context& context = gpu::Context::of(device);
  const gpu::DeviceScope scope = context.enter();
  context.wait_for_all_streams();  // the caller's kernels may still be using the memory
  for (std::size_t at = 0; at < bytes; at += kPieceBytes) {
    const gpu::WorkspaceLoan workspace = gpu::borrow_workspace(context);
    const MutableBytes piece =
        workspace->stage<std::uint8_t>(std::min(kPieceBytes, bytes - at)).host;
    if (is_upload) {
      std::memcpy(piece.data(), from + at, piece.size());
      context.runtime().upload(to + at, piece.data(), piece.size(), workspace->stream());
      workspace->wait();
    } else {
      context.runtime().download(piece.data(), from + at, piece.size(), workspace->stream());
      workspace->wait();
      std::memcpy(to + at, piece.data(), piece.size());
    }
  }
}

class RowsInMemory final : public TileStore {
 public:
  RowsInMemory(Pixels pixels, std::size_t strip_bytes)
      : pixels_(std::move(pixels)), strip_bytes_(strip_bytes) {}

  bool is_in_memory() const override { return true; }
  std::string identity() const override { return {}; }

  std::uint64_t byte_count(std::int64_t strip) const override {
    return std::min(strip_bytes_, pixels_.bytes() - strip * strip_bytes_);
  }

  void read(std::int64_t strip, MutableBytes out) const override {
    std::memcpy(out.data(), pixels_.data.get() + strip * strip_bytes_, out.size());
  }

 private:
  Pixels pixels_;
  std::size_t strip_bytes_;
};

}  // namespace

void Pixels::check_limit() const {
  const long double wanted = static_cast<long double>(count) * size.area() * channels * type.bytes;
  if (wanted > limits::raster_bytes()) {
    throw std::length_error(concat(count, " region(s) of ", size, " pixels exceed the limit of ",
                                   limits::raster_bytes(), " bytes (CUCIM_MAX_RASTER_BYTES)"));
  }
}

void Pixels::allocate() {
  data = device.is_gpu() ? gpu::Context::of(device).results().allocate(bytes())
                         : allocate_on_host(bytes());
}

Pixels Pixels::slice(std::int64_t first, std::int64_t count) const {
  return {{data, data.get() + first * image_bytes()}, device, count, size, channels, type};
}

void upload(gpu::Device device, std::uint8_t* to, Bytes from) {
  transfer(device, to, from.data(), from.size(), /*is_upload=*/true);
}

void download(gpu::Device device, MutableBytes to, const std::uint8_t* from) {
  transfer(device, to.data(), from, to.size(), /*is_upload=*/false);
}

Pixels copy_to(const Pixels& pixels, gpu::Device device) {
  if (pixels.device.is_gpu() && device.is_gpu()) return copy_to(copy_to(pixels, {}), device);
  Pixels copy = pixels;
  copy.device = device;
  copy.allocate();
  if (device.is_gpu()) {
    upload(device, copy.data.get(), {pixels.data.get(), pixels.bytes()});
  } else if (pixels.device.is_gpu()) {
    download(pixels.device, {copy.data.get(), copy.bytes()}, pixels.data.get());
  } else {
    std::memcpy(copy.data.get(), pixels.data.get(), pixels.bytes());
  }
  return copy;
}

Level level_of(const Pixels& pixels, std::string name) {
  if (pixels.device.is_gpu()) return level_of(copy_to(pixels, {}), std::move(name));
  constexpr std::size_t kStripBytes = 256 << 10;
  const Size size{pixels.size.width, pixels.count * pixels.size.height};
  const std::int64_t rows =
      std::min<std::int64_t>(size.height, divide_up(kStripBytes, pixels.row_bytes()));
  Plane plane{{}, std::make_shared<RowsInMemory>(pixels, rows * pixels.row_bytes())};
  plane.encoding.samples = pixels.channels;
  plane.encoding.bits = 8 * pixels.type.bytes;
  plane.encoding.kind = pixels.type.kind;
  Level level{std::move(name), {size, {size.width, rows}}, /*striped=*/true, 0, {plane}, {}};
  for (int sample = 0; sample < pixels.channels; ++sample) level.channels.push_back({0, sample});
  return level;
}

}  // namespace cucim
