// Takes tiles to a result in GPU memory, through the decoders in their order.

#include "cucim/error.h"
#include "decode/batch_decoder.h"
#include "decode/decoded_tiles.h"
#include "decode/worker.h"
#include "gpu/workspace_pool.h"
#include "support/trace.h"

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

// One chunk on its way through the GPU, with the workspace that it holds meanwhile.
class ChunkOnGpu {
 public:
  ChunkOnGpu(Chunk chunk, gpu::WorkspaceLoan workspace)
      : chunk_(std::move(chunk)), workspace_(std::move(workspace)) {}

  // Reads the tiles and queues the first decoder's work, without waiting for it.
  void start(Decoders decoders) {
    const TraceRange range("cucim: read tiles");
    guarded([&] {
      for (const BatchDecoder* decoder : decoders) {
        if (decoder->takes(chunk_.encoding())) decoders_.push_back(decoder);
      }
      batch_.emplace(TileBatch{chunk_, *workspace_, stage_layout(chunk_, *workspace_), {}});
      sort_tiles();
      read_tiles();
      if (!batch_->tiles.empty()) decoders_.front()->enqueue(*batch_);
    });
  }

  void finish(CpuTiles& cpu) {
    const TraceRange range("cucim: finish tiles");
    guarded([&] {
      for (std::size_t i = 0; !batch_->tiles.empty() && i < decoders_.size(); ++i) {
        if (i > 0) decoders_[i]->enqueue(*batch_);
        workspace_->wait();
        const auto is_done = [](const EncodedTile& tile) { return !*tile.refusal; };
        for (const EncodedTile& tile : batch_->tiles) {
          if (!tile.resident || tile.is_from_cache() || !is_done(tile)) continue;
          chunk_.device_cache()->add(chunk_.key_of(*tile.use), *tile.resident);
        }
        count_tiles(decoders_[i]->id, std::erase_if(batch_->tiles, is_done));
        for (const EncodedTile& tile : batch_->tiles) *tile.refusal = 0;
      }
      leave_the_rest_to_the_cpu();
      place_decoded_tiles(chunk_, decoded_, cpu, *workspace_, batch_->layout);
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

  // What cannot be read is left to the CPU, which finds the tile that is at fault and reports it.
  gpu::Staged<std::uint8_t> room_for(const TileUse& tile) {
    try {
      return workspace_->stage<std::uint8_t>(chunk_.byte_count(tile));
    } catch (const ReadError&) {
      return {};
    }
  }

  void read_tiles() {
    std::vector<std::int64_t> numbers;
    std::vector<MutableBytes> places;
    for (const EncodedTile& tile : batch_->tiles) {
      if (tile.is_from_cache()) continue;
      numbers.push_back(tile.use->index);
      places.push_back(tile.bytes.host);
    }
    try {
      chunk_.store().read_many(numbers, places);
    } catch (const ReadError&) {
      leave_the_rest_to_the_cpu();
    }
  }

  void leave_the_rest_to_the_cpu() {
    for (const EncodedTile& tile : batch_->tiles) decoded_.push_back({tile.use, std::nullopt});
    batch_->tiles.clear();
  }

  // Into those for the GPU decoders, and those that come as pixels: from the CPU or the cache.
  void sort_tiles() {
    const MutableBytes refusals = workspace_->stage<std::uint8_t>(chunk_.tiles().size()).host;
    std::ranges::fill(refusals, 0);
    DeviceCache* const cache = chunk_.device_cache();
    const bool has_cache_reader = std::ranges::any_of(decoders_, &BatchDecoder::reads_cache);
    batch_->tiles.reserve(chunk_.tiles().size());
    for (const TileUse& tile : chunk_.tiles()) {
      auto resident = cache && tile.index != TileUse::kOutside ? cache->find(chunk_.key_of(tile))
                                                               : std::nullopt;
      if (resident && resident->is_compressed() && !has_cache_reader) resident.reset();
      const auto bytes =
          resident || decoders_.empty() ? gpu::Staged<std::uint8_t>{} : room_for(tile);
      if (resident ? resident->is_compressed() : !bytes.host.empty()) {
        batch_->tiles.push_back(
            {&tile, bytes, &refusals[batch_->tiles.size()], std::move(resident)});
      } else {
        decoded_.push_back({&tile, std::move(resident)});
      }
    }
  }

  // In this order, so that the stream is idle before memory is let go and the chunk counts as done.
  Chunk chunk_;
  std::optional<TileBatch> batch_;
  std::vector<DecodedTile> decoded_;
  gpu::WorkspaceLoan workspace_;
  std::vector<const BatchDecoder*> decoders_;
  bool has_failed_ = false;
};

// Reads each chunk from the file while the GPU decodes the one before.
class GpuWorker final : public Worker {
 public:
  GpuWorker(gpu::Context& context, std::vector<const BatchDecoder*> decoders)
      : context_(context), scope_(context.enter()), decoders_(std::move(decoders)) {}
  ~GpuWorker() override { finish_chunk(); }

  void take(Chunk chunk) override {
    gpu::WorkspaceLoan workspace;
    try {
      if (on_gpu_) workspace = gpu::borrow_workspace_if_free(context_);
      if (!workspace) {
        finish_chunk();
        workspace = gpu::borrow_workspace(context_);
      }
    } catch (const std::exception&) {
      return chunk.fail();
    }
    auto next = std::make_unique<ChunkOnGpu>(std::move(chunk), std::move(workspace));
    next->start(decoders_);
    finish_chunk();
    on_gpu_ = std::move(next);
  }

 private:
  void finish_chunk() {
    if (on_gpu_) on_gpu_->finish(cpu_);
    on_gpu_.reset();
  }

  gpu::Context& context_;
  gpu::DeviceScope scope_;
  std::vector<const BatchDecoder*> decoders_;
  CpuTiles cpu_;
  std::unique_ptr<ChunkOnGpu> on_gpu_;
};

}  // namespace

std::unique_ptr<Worker> make_gpu_worker(gpu::Device device,
                                        std::vector<const BatchDecoder*> decoders) {
  return std::make_unique<GpuWorker>(gpu::Context::of(device), std::move(decoders));
}

}  // namespace cucim
