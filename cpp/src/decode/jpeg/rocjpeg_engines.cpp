#include "decode/jpeg/rocjpeg_engines.h"

#include "cucim/error.h"

namespace cucim {
namespace {

constexpr std::size_t kParserOverrun = 64;

// Starting a handle is slow, so one is given to another kind only if it has sat out so many turns.
constexpr std::uint64_t kTurnsUntilStale = 16;

}  // namespace

RocJpegEngine::RocJpegEngine(const gpu::Context& context)
    : context_(context),
      api_(*Library::get()),
      group_(api_.is_safe_with_batches() ? kRocJpegGroup : 1),
      handle_(api_.create(context)) {}

RocJpegEngine::~RocJpegEngine() {
  for (const Library::Stream stream : streams_) {
    if (stream) api_.destroy_stream(stream);
  }
}

void RocJpegEngine::decode(std::span<const JpegStages::Tile> tiles) {
  for (auto tile = tiles.begin(); tile != tiles.end();) {
    std::vector<std::uint8_t*> refusals;
    for (; tile != tiles.end() && refusals.size() < group_; ++tile) {
      *tile->encoded->refusal = !parse(*tile, refusals.size());
      if (!*tile->encoded->refusal) refusals.push_back(tile->encoded->refusal);
    }
    if (group_ > 1 && refusals.size() == group_ && decode_parsed(0, group_)) continue;
    // One bad picture fails a group, and rocJPEG does not say which.
    for (std::size_t i = 0; i < refusals.size(); ++i) *refusals[i] = !decode_parsed(i, 1);
  }
}

bool RocJpegEngine::parse(const JpegStages::Tile& tile, std::size_t slot) {
  if (!streams_[slot] && api_.create_stream(&streams_[slot]) != 0) return false;
  images_[slot] = {};
  for (int i = 0; i < tile.picture->component_count; ++i) {
    images_[slot].planes[i] = tile.picture->planes[i].samples;
    images_[slot].pitches[i] = tile.picture->planes[i].pitch;
  }
  std::vector<std::uint8_t>& bytes = bytes_[slot];
  jpeg::write_standalone(tile.format->header, tile.encoded->bytes.host, bytes);
  const std::size_t length = bytes.size();
  bytes.resize(length + kParserOverrun);
  return api_.parse(bytes.data(), length, streams_[slot]) == 0;
}

bool RocJpegEngine::decode_parsed(std::size_t first, std::size_t count) {
  static constexpr std::array<Library::Parameters, kRocJpegGroup> kParameters{};
  if (!handle_) handle_ = api_.create(context_);
  if (api_.decode_batch(handle_->get(), &streams_[first], int(count), kParameters.data(),
                        &images_[first]) == 0) {
    return true;
  }
  handle_.reset();  // it would count the surfaces of a failed call as busy for ever
  context_.runtime().forget_failure();
  return false;
}

void RocJpegEngines::decode(PictureKind kind, std::span<const JpegStages::Tile> tiles) {
  const auto give_back = [this](Member* member) {
    const std::lock_guard lock(mutex_);
    member->is_busy = false;
    freed_.notify_all();
  };
  std::unique_lock lock(mutex_);
  Member* member = nullptr;
  freed_.wait(lock, [&] { return (member = find_or_start(kind)); });
  member->is_busy = true;
  member->last_turn = ++turns_;
  lock.unlock();
  const std::unique_ptr<Member, decltype(give_back)> loan(member, give_back);
  loan->engine.decode(tiles);
}

// Null if the caller must wait for one that is busy.
RocJpegEngines::Member* RocJpegEngines::find_or_start(PictureKind kind) {
  for (Member& member : members_) {
    if (!member.is_busy && member.kind == kind) return &member;
  }
  if (members_.size() == most_members_) {
    const bool has_kind = std::ranges::count(members_, kind, &Member::kind);
    const auto spare = std::ranges::find_if(members_, [&](const Member& member) {
      return !member.is_busy && (!has_kind || turns_ - member.last_turn >= kTurnsUntilStale);
    });
    if (spare == members_.end()) return nullptr;
    members_.erase(spare);
  }
  try {
    return &members_.emplace_back(context_, kind);
  } catch (const GpuError&) {
    if (members_.empty()) throw;
    most_members_ = members_.size();  // the driver has run out of handles
    return find_or_start(kind);
  }
}

void RocJpegEngines::release_idle() {
  const gpu::DeviceScope scope = context_.enter();
  const std::lock_guard lock(mutex_);
  members_.remove_if([](const Member& member) { return !member.is_busy; });
}

}  // namespace cucim
