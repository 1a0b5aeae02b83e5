#include "decode/jpeg/stages.h"

#include "cucim/error.h"
#include "decode/placing.h"

namespace cucim {
namespace {

constexpr std::size_t kMostScanBytes = 1 << 28;  // positions in a scan are bit counts of 31 bits

// Six thread blocks for each of them still get a multiprocessor each, so work on a guess is free.
constexpr unsigned kTilesThatLeaveGpuIdle = 16;
constexpr int kWidestWave = 64;

// rocJPEG writes whole groups of pixels past the edges of a picture.
constexpr int kPaddedPitch = 256, kPaddedRows = 32;

// The samples of a component that `needed` pixels depend on, in whole blocks.
Rect blocks_under(Rect needed, const abi::JpegPicture& picture, int component) {
  const int across = component ? picture.luma_across : 1, down = component ? picture.luma_down : 1;
  const Rect reach = Rect::between(needed.x - (across - 1), needed.y - (down - 1),
                                   needed.right() + (across - 1), needed.bottom() + (down - 1))
                         .overlap({0, 0, picture.width, picture.height});
  return Rect::between(reach.x / (8 * across) * 8, reach.y / (8 * down) * 8,
                       divide_up(reach.right(), 8 * across) * 8,
                       divide_up(reach.bottom(), 8 * down) * 8);
}

std::size_t block_count(const StagedFormat& format) {
  return std::size_t(format.host->mcu_count) * format.host->blocks_in_mcu;
}

void decode_with_kernels(TileBatch& batch) {
  const JpegStages stages(batch, JpegStages::Planes::needed_blocks);
  if (stages.tiles().empty()) return;
  stages.index();
  stages.decode();
  stages.place();
}

// The host's time goes in reading the file, which more threads share. Without that it goes in
// launches, which take turns in the driver.
Feeding jpeg_feeding(const Level&, bool is_preloaded) {
  return is_preloaded ? Feeding{} : Feeding{.chunk_bytes = 13 << 20, .threads = 12};
}

}  // namespace

const BatchDecoder kJpegKernels{DecoderId::kernels, JpegStages::takes, decode_with_kernels,
                                /*reads_cache=*/true, jpeg_feeding};

bool JpegStages::takes(const Encoding& encoding) {
  return encoding.compression == Compression::jpeg && encoding.bits == 8 &&
         (encoding.colour == Colour::as_stored || encoding.colour == Colour::ycbcr);
}

JpegStages::JpegStages(TileBatch& batch, Planes planes) : batch_(batch) {
  const auto records = batch.workspace.stage<abi::JpegTile>(batch.tiles.size());
  records_ = records.device;
  std::vector<abi::JpegPlacement> placements;
  const bool is_for_hardware = planes == Planes::for_hardware;
  for (EncodedTile& tile : batch.tiles) {
    const StagedFormat* format =
        is_for_hardware && tile.is_from_cache() ? nullptr : format_of(tile);
    const std::size_t scan_bytes = format ? scan_bytes_of(tile, *format) : 0;
    if (scan_bytes == 0) {
      *tile.refusal = 1;
      continue;
    }
    abi::JpegTile& record = records.host[tiles_.size()];
    record = {};
    record.format = format->device;
    record.scan_bytes = abi::u32(scan_bytes);
    longest_scan_ = std::max(longest_scan_, scan_bytes);
    record.host_refusal = tile.refusal;
    record.picture = format->picture;
    allocate_scan(record, tile, *format, is_for_hardware ? nullptr : batch.chunk.device_cache());
    needs_index_ |= record.progress != abi::JpegProgress::indexed;
    allocate_planes(record, tile.use->needed, planes);
    most_blocks_ =
        std::max(most_blocks_, record.windows[0].block_count + record.windows[1].block_count +
                                   record.windows[2].block_count);
    for (const Copy& copy : batch.chunk.copies_of(*tile.use)) {
      placements.push_back({batch.chunk.job().target_of(copy), &records_[tiles_.size()].picture,
                            copy.tile_x, copy.tile_y, copy.width, copy.height});
      tallest_ = std::max(tallest_, copy.height);
    }
    tiles_.push_back({&tile, format, &record.picture});
  }
  placements_ = batch.workspace.stage_copy(placements);
  placement_count_ = placements.size();
}

// Most slides give every tile the same header, which is then parsed and staged once.
const StagedFormat* JpegStages::format_of(const EncodedTile& tile) {
  if (tile.is_from_cache() && tile.resident->jpeg_header == last_header_) return &formats_.back();
  const Bytes bytes = tile.is_from_cache() ? Bytes(*tile.resident->jpeg_header) : tile.bytes.host;
  const Encoding& encoding = batch_.chunk.encoding();
  try {
    if (!last_header_ || bytes.size() < last_header_->size() ||
        !std::ranges::equal(*last_header_, bytes.first(last_header_->size()))) {
      auto format = stage_format(jpeg::read_header(encoding, bytes), batch_.workspace);
      if (!format) return nullptr;
      last_header_ = std::make_shared<std::vector<std::uint8_t>>(
          bytes.begin(), bytes.begin() + format->header.scan_offset);
      formats_.push_back(std::move(*format));
    }
    const StagedFormat& format = formats_.back();
    if (tile.is_from_cache()) last_header_ = tile.resident->jpeg_header;
    check_picture(encoding, batch_.chunk.extent_of(*tile.use), format.header.size,
                  format.picture.component_count);
    return &format;
  } catch (const ReadError&) {
    return nullptr;
  }
}

// Zero for a scan that is not for the kernels.
std::size_t JpegStages::scan_bytes_of(const EncodedTile& tile, const StagedFormat& format) const {
  if (tile.is_from_cache()) return tile.resident->scan_bytes;
  const std::size_t bytes = jpeg::scan_of(tile.bytes.host, format.header.scan_offset).size();
  // Every block takes two bits at least, so a header cannot make us allocate for nothing.
  return bytes < kMostScanBytes && 4 * bytes >= block_count(format) ? bytes : 0;
}

// The cache keeps the unstuffed scan, and its index too if that at most doubles the bytes. A scan
// too short for that is quickly indexed again.
void JpegStages::allocate_scan(abi::JpegTile& record, EncodedTile& tile, const StagedFormat& format,
                               DeviceCache* cache) const {
  const std::size_t words = record.scan_bytes / 4 + abi::kJpegSpareWords,
                    blocks = block_count(format);
  const std::size_t scan_bytes = (words + format.host->interval_count) * sizeof(abi::u32);
  const std::size_t index_bytes = blocks * (sizeof(abi::u32) + sizeof(abi::i16));
  const bool keeps_index =
      scan_bytes + index_bytes <= 2 * std::size_t(record.scan_bytes) - record.scan_bytes / 16;
  if (tile.is_from_cache()) {
    record.progress = keeps_index ? abi::JpegProgress::indexed : abi::JpegProgress::unstuffed;
  } else {
    record.scan = tile.bytes.device + format.header.scan_offset;
    const std::size_t kept_bytes = scan_bytes + (keeps_index ? index_bytes : 0);
    if (auto memory = cache ? cache->reserve(kept_bytes) : nullptr) {
      tile.resident = {std::move(memory), kept_bytes, last_header_, record.scan_bytes};
    }
  }
  gpu::Workspace& workspace = batch_.workspace;
  std::uint8_t* const scan =
      tile.resident ? tile.resident->memory.get() : workspace.scratch<abi::u8>(scan_bytes);
  std::uint8_t* const index =
      tile.resident && keeps_index ? scan + scan_bytes : workspace.scratch<abi::u8>(index_bytes);
  record.words = reinterpret_cast<abi::u32*>(scan);
  record.interval_ends = record.words + words;
  record.ac_starts = reinterpret_cast<abi::u32*>(index);
  record.dc_sums = reinterpret_cast<abi::i16*>(record.ac_starts + blocks);
}

void JpegStages::allocate_planes(abi::JpegTile& record, Rect needed, Planes planes) const {
  abi::JpegPicture& picture = record.picture;
  for (int component = 0; component < picture.component_count; ++component) {
    const Rect window = planes == Planes::needed_blocks
                            ? blocks_under(needed, picture, component)
                            : Rect{0, 0, round_up(picture.width, kPaddedPitch),
                                   round_up(picture.height, kPaddedRows)};
    picture.planes[component] = {batch_.workspace.scratch<abi::u8>(window.size().area()),
                                 int(window.width), int(window.x), int(window.y)};
    record.windows[component] = {int(window.width / 8), int(window.size().area() / 64)};
  }
}

void JpegStages::index() const {
  if (!needs_index_) return;
  const unsigned count = tiles_.size(), slots = formats_.back().host->choice_period;
  gpu::LaunchShape shape{count, 1, abi::kLeastIndexJpegThreads, 1};
  abi::JpegStretch* trials = nullptr;
  if (count <= kTilesThatLeaveGpuIdle) {
    const int stretches = int(8 * longest_scan_ / abi::kLeastJpegStretchBits);
    shape.blocks_y = slots;
    shape.threads_x = std::clamp(round_up(stretches, kWidestWave), abi::kLeastIndexJpegThreads,
                                 abi::kMostIndexJpegThreads);
    trials = batch_.workspace.scratch<abi::JpegStretch>(count * slots * shape.threads_x);
  }
  batch_.workspace.launch("index_jpeg", shape, records_, trials);
}

void JpegStages::decode() const {
  const unsigned slices = std::min(divide_up(most_blocks_, abi::kDecodeJpegThreads), 1024);
  batch_.workspace.launch("decode_jpeg",
                          {unsigned(tiles_.size()), slices, abi::kDecodeJpegThreads, 1}, records_);
}

void JpegStages::place() const {
  batch_.workspace.launch("place_jpeg", placing_shape(placement_count_, tallest_), placements_,
                          batch_.layout);
}

}  // namespace cucim
