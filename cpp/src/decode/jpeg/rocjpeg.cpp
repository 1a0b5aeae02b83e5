// JPEG on AMD's video engines. They fill the planes; our kernels check the scans before, because
// the hardware reports no damage, and convert the colour after, because rocJPEG's is not JPEG's.

#include "cucim/error.h"
#include "decode/jpeg/stages.h"
#include "gpu/rocjpeg_library.h"
#include "support/text.h"

namespace cucim {
namespace {

using Library = gpu::RocJpegLibrary;

constexpr int kLeastSide = 64;
constexpr int kMostSide = 4096;  // of the oldest chips
constexpr std::size_t kParserOverrun = 64;

std::string cure_for(int status) {
  if (status == Library::kNoHardwareDecoder) {
    return "this GPU, or this virtual machine's share of it, has no JPEG engine; set "
           "CUCIM_JPEG_DECODER=kernels";
  }
  if (status == Library::kNotInitialised) {
    return "VA-API did not start; pass /dev/dri in, join the render group, unset LIBVA_DRIVER_NAME "
           "and point LIBVA_DRIVERS_PATH at ROCm's own VA driver";
  }
  return concat("rocJpegCreate gave error ", status,
                "; reinstall ROCm, or set CUCIM_JPEG_DECODER=kernels");
}

// A handle decodes one batch at a time, so each thread at work has its own.
class Engine {
 public:
  explicit Engine(const gpu::Context& context) : api_(*Library::get()) {
    const gpu::DeviceScope scope = context.enter();  // rocJpegCreate changes the thread's device
    const int status = api_.create(Library::kHardwareBackend, context.ordinal(), &handle_);
    if (status != 0) throw GpuError(cure_for(status));
  }
  Engine(const Engine&) = delete;
  ~Engine() {
    for (const Slot& slot : slots_) api_.destroy_stream(slot.stream);
    api_.destroy(handle_);
  }

  // Returns once the planes are filled. Refuses the tiles that it could not do.
  void decode(std::span<const JpegStages::Tile> tiles) {
    std::vector<Library::Stream> streams;
    std::vector<Library::Image> images;
    std::vector<const EncodedTile*> parsed;
    for (const JpegStages::Tile& tile : tiles) {
      const Library::Stream stream = *tile.encoded->refusal ? nullptr : parse(tile, parsed.size());
      if (!stream) {
        *tile.encoded->refusal = 1;
        continue;
      }
      streams.push_back(stream);
      images.push_back(image_of(*tile.picture));
      parsed.push_back(tile.encoded);
    }
    const std::vector<Library::Parameters> parameters(parsed.size());
    const auto decodes = [&](std::size_t first, std::size_t count) {
      return api_.decode_batch(handle_, &streams[first], int(count), parameters.data(),
                               &images[first]) == 0;
    };
    if (parsed.empty() || decodes(0, parsed.size())) return;
    // One bad picture fails a batch, and rocJPEG does not say which.
    for (std::size_t i = 0; i < parsed.size(); ++i) *parsed[i]->refusal = !decodes(i, 1);
  }

 private:
  struct Slot {
    Library::Stream stream;
    std::vector<std::uint8_t> bytes;  // the stream points into these
  };

  static bool suits_hardware(const jpeg::Header& header) {
    const auto [shorter, longer] = std::minmax(header.size.width, header.size.height);
    return shorter >= kLeastSide && longer <= kMostSide &&
           std::ranges::all_of(header.quantisation_tables,
                               [](Bytes table) { return table.size() <= 64; });
  }

  static Library::Image image_of(const abi::JpegPicture& picture) {
    Library::Image image{};
    for (int i = 0; i < picture.component_count; ++i) {
      image.planes[i] = picture.planes[i].samples;
      image.pitches[i] = picture.planes[i].pitch;
    }
    return image;
  }

  Library::Stream parse(const JpegStages::Tile& tile, std::size_t position) {
    if (!suits_hardware(tile.format->header)) return nullptr;
    if (position == slots_.size()) {
      Library::Stream stream = nullptr;
      if (api_.create_stream(&stream) != 0) return nullptr;
      slots_.push_back({stream, {}});
    }
    auto& [stream, bytes] = slots_[position];
    jpeg::write_standalone(tile.format->header, tile.encoded->bytes.host, bytes);
    const std::size_t length = bytes.size();
    bytes.resize(length + kParserOverrun);
    return api_.parse(bytes.data(), length, stream) == 0 ? stream : nullptr;
  }

  const Library& api_;
  Library::Handle handle_ = nullptr;
  std::deque<Slot> slots_;
};

class EnginePool {
 public:
  explicit EnginePool(gpu::Context& context) : context_(context) {}

  std::unique_ptr<Engine> take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Engine>(context_);
    std::unique_ptr<Engine> engine = std::move(idle_.back());
    idle_.pop_back();
    return engine;
  }

  void give_back(std::unique_ptr<Engine> engine) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(engine));
  }

 private:
  gpu::Context& context_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Engine>> idle_;
};

void decode_with_rocjpeg(TileBatch& batch) {
  EnginePool& pool = gpu::per_device<EnginePool>(batch.workspace.context());
  std::unique_ptr<Engine> engine;
  try {
    engine = pool.take();
  } catch (const GpuError&) {  // the first handle worked, so the driver has run out of them
    for (const EncodedTile& tile : batch.tiles) *tile.refusal = 1;
    return;
  }
  const JpegStages stages(batch, JpegStages::Planes::for_hardware);
  if (!stages.tiles().empty()) {
    stages.index();
    batch.workspace.wait();
    engine->decode(stages.tiles());
    stages.place();
  }
  pool.give_back(std::move(engine));
}

}  // namespace

const BatchDecoder kRocJpeg{DecoderId::rocjpeg, JpegStages::takes, decode_with_rocjpeg};

bool start_rocjpeg(gpu::Context& context) {
  if (context.runtime().vendor() != gpu::Vendor::amd || !Library::get()) return false;
  EnginePool& pool = gpu::per_device<EnginePool>(context);
  pool.give_back(pool.take());
  return true;
}

}  // namespace cucim
