// rocJPEG's handles, used so that their memory stays bounded.
//
// A handle keeps a set of surfaces for every format and every count of pictures that it has been
// given at once, and from version 1.3 each surface is at least 3840 x 2160: 25 MB at 4:4:4. So a
// handle here sees one kind of picture, in full groups or singly, and a device has few handles.
#pragma once

#include <condition_variable>
#include <list>

#include "decode/jpeg/stages.h"
#include "gpu/rocjpeg_library.h"

namespace cucim {

constexpr Size kRocJpegSurface{3840, 2160};  // a larger picture would need larger ones
constexpr int kRocJpegGroup = 8, kRocJpegEngines = 4;
static_assert(kRocJpegEngines * (kRocJpegGroup + 1) * 3 * kRocJpegSurface.width *
                  kRocJpegSurface.height <=
              1 << 30);

struct PictureKind {
  int width, height, component_count, luma_across, luma_down;
  auto operator<=>(const PictureKind&) const = default;
};

// A handle, which one thread uses at a time.
class RocJpegEngine {
 public:
  // Throws GpuError if rocJPEG does not start.
  explicit RocJpegEngine(const gpu::Context& context);
  RocJpegEngine(const RocJpegEngine&) = delete;
  ~RocJpegEngine();

  // Returns once the planes are filled. Refuses the tiles that it could not do.
  void decode(std::span<const JpegStages::Tile> tiles);

 private:
  using Library = gpu::RocJpegLibrary;

  bool parse(const JpegStages::Tile& tile, std::size_t slot);
  bool decode_parsed(std::size_t first, std::size_t count);

  const gpu::Context& context_;
  const Library& api_;
  const std::size_t group_;
  std::optional<Library::Handle> handle_;
  std::array<Library::Stream, kRocJpegGroup> streams_{};
  std::array<std::vector<std::uint8_t>, kRocJpegGroup> bytes_;  // the streams point into these
  std::array<Library::Image, kRocJpegGroup> images_{};
};

// One device's.
class RocJpegEngines {
 public:
  explicit RocJpegEngines(gpu::Context& context) : context_(context) {}

  // Waits for an engine, and decodes on it. Throws GpuError if none can be started.
  void decode(PictureKind kind, std::span<const JpegStages::Tile> tiles);

  // Gives up the engines that are not at work, and their memory.
  void release_idle();

 private:
  struct Member {
    Member(const gpu::Context& context, PictureKind kind) : engine(context), kind(kind) {}

    RocJpegEngine engine;
    PictureKind kind;
    bool is_busy = false;
    std::uint64_t last_turn = 0;
  };

  Member* find_or_start(PictureKind kind);

  gpu::Context& context_;
  std::mutex mutex_;
  std::condition_variable freed_;
  std::list<Member> members_;
  std::size_t most_members_ = kRocJpegEngines;
  std::uint64_t turns_ = 0;
};

}  // namespace cucim
