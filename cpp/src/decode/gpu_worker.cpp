// Takes tiles to a result in GPU memory, through the decoders in their order.

#include <cstring>

#include "cucim/error.h"
#include "decode/batch_decoder.h"
#include "decode/cpu_tiles.h"
#include "decode/worker.h"
#include "gpu/workspace_pool.h"

namespace cucim {
namespace {

using Decoders = std::span<const BatchDecoder* const>;

abi::Layout stage_layout(const Chunk& chunk, gpu::Workspace& workspace) {
  const Level& level = chunk.job().level();
  const PlaneRoutes& routing = chunk.routing();
  return {chunk.job().row_bytes(),    workspace.stage_copy(routing.routes),
          int(routing.routes.size()), level.pixel_bytes(),
          level.sample_type().bytes,  routing.is_identity && level.pixel_bytes() == 3};
}

// One chunk on its way through the GPU.
class Flight {
 public:
  Flight(Chunk chunk, gpu::WorkspaceLoan workspace)
      : chunk_(std::move(chunk)), workspace_(std::move(workspace)) {}

  // Reads the tiles and queues the first decoder's work, without waiting for it.
  void start(Decoders decoders) {
    guarded([&] {
      for (const BatchDecoder* decoder : decoders) {
        if (decoder->takes(chunk_.encoding())) decoders_.push_back(decoder);
      }
      batch_.emplace(TileBatch{chunk_, *workspace_, stage_layout(chunk_, *workspace_), {}});
      stage_tiles();
      if (!batch_->tiles.empty()) decoders_.front()->enqueue(*batch_);
    });
  }

  void finish(CpuTiles& cpu) {
    guarded([&] {
      for (std::size_t i = 0; !batch_->tiles.empty() && i < decoders_.size(); ++i) {
        if (i > 0) decoders_[i]->enqueue(*batch_);
        workspace_->wait();
        const auto is_done = [](const EncodedTile& tile) { return !*tile.refusal; };
        count_tiles(decoders_[i]->id, std::erase_if(batch_->tiles, is_done));
        for (const EncodedTile& tile : batch_->tiles) *tile.refusal = 0;
      }
      for (const EncodedTile& tile : batch_->tiles) for_cpu_.push_back(tile.use);
      if (!for_cpu_.empty()) decode_on_cpu(cpu);
    });
  }

 private:
  template <class Step>
  void guarded(Step step) {
    try {
      if (!has_failed_) step();
    } catch (const std::exception&) {
      has_failed_ = true;
      chunk_.fail();
    }
  }

  // What cannot be read is left to the CPU, which reports it.
  gpu::Staged<std::uint8_t> stage_bytes(const TileUse& tile) {
    try {
      const auto bytes = workspace_->stage<std::uint8_t>(chunk_.byte_count(tile));
      if (!bytes.host.empty()) chunk_.store().read(tile.index, bytes.host);
      return bytes;
    } catch (const ReadError&) {
      return {};
    }
  }

  void stage_tiles() {
    const MutableBytes refusals = workspace_->stage<std::uint8_t>(chunk_.tiles().size()).host;
    std::ranges::fill(refusals, 0);
    for (const TileUse& tile : chunk_.tiles()) {
      const auto bytes = decoders_.empty() ? gpu::Staged<std::uint8_t>{} : stage_bytes(tile);
      if (bytes.host.empty()) {
        for_cpu_.push_back(&tile);
      } else {
        batch_->tiles.push_back({&tile, bytes, &refusals[batch_->tiles.size()]});
      }
    }
  }

  // The needed rectangle of a decoded tile, as the device will have it.
  TileView stage_pixels(const TileView& tile, Rect needed) {
    if (!tile.corner) return {};
    const std::int64_t row_bytes = needed.width * tile.pixel_bytes;
    const auto staged = workspace_->stage<std::uint8_t>(needed.height * row_bytes);
    for (std::int64_t y = 0; y < needed.height; ++y) {
      std::memcpy(&staged.host[y * row_bytes], tile.at(needed.x, needed.y + y), row_bytes);
    }
    return {staged.device, row_bytes, tile.pixel_bytes};
  }

  void decode_on_cpu(CpuTiles& cpu) {
    std::vector<abi::SamplePlacement> placements;
    std::int32_t tallest = 0;
    for (const TileUse* tile : for_cpu_) {
      const std::optional<TileView> decoded = cpu.fetch(chunk_, *tile);
      if (!decoded) continue;
      const TileView staged = stage_pixels(*decoded, tile->needed);
      for (const Copy& copy : chunk_.copies_of(*tile)) {
        const std::uint8_t* source =
            staged.corner ? staged.at(copy.tile_x - tile->needed.x, copy.tile_y - tile->needed.y)
                          : nullptr;
        placements.push_back({chunk_.job().target_of(copy), source, staged.row_bytes,
                              staged.pixel_bytes, copy.width, copy.height});
        tallest = std::max(tallest, copy.height);
      }
    }
    if (placements.empty()) return;
    workspace_->launch("place_samples", placing_shape(placements.size(), tallest),
                       workspace_->stage_copy(placements), batch_->layout,
                       abi::u32(chunk_.job().level().fill));
    workspace_->wait();
  }

  Chunk chunk_;  // first, so that it counts as done only once the workspace's stream is idle
  gpu::WorkspaceLoan workspace_;
  std::vector<const BatchDecoder*> decoders_;
  std::optional<TileBatch> batch_;
  std::vector<const TileUse*> for_cpu_;
  bool has_failed_ = false;
};

// Reads each chunk from the file while the GPU decodes the one before.
class GpuWorker final : public Worker {
 public:
  GpuWorker(gpu::Context& context, std::vector<const BatchDecoder*> decoders)
      : context_(context), scope_(context.enter()), decoders_(std::move(decoders)) {}
  ~GpuWorker() override { land(); }

  void take(Chunk chunk) override {
    gpu::WorkspaceLoan workspace;
    try {
      if (flying_) workspace = gpu::borrow_workspace_if_free(context_);
      if (!workspace) {
        land();
        workspace = gpu::borrow_workspace(context_);
      }
    } catch (const std::exception&) {
      return chunk.fail();
    }
    auto next = std::make_unique<Flight>(std::move(chunk), std::move(workspace));
    next->start(decoders_);
    land();
    flying_ = std::move(next);
  }

 private:
  void land() {
    if (flying_) flying_->finish(cpu_);
    flying_.reset();
  }

  gpu::Context& context_;
  gpu::DeviceScope scope_;
  std::vector<const BatchDecoder*> decoders_;
  CpuTiles cpu_;
  std::unique_ptr<Flight> flying_;
};

}  // namespace

std::unique_ptr<Worker> make_gpu_worker(gpu::Device device,
                                        std::vector<const BatchDecoder*> decoders) {
  return std::make_unique<GpuWorker>(gpu::Context::of(device), std::move(decoders));
}

}  // namespace cucim
